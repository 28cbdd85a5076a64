// The pixels that the user has rubbed out, and the grid that shows what the model put in their place.

import { h } from "../core/dom.js";
import { recall, remember } from "../core/memory.js";
import { pixelGrid } from "../parts/pixels.js";

const RADIUS = 10;

export const HALVES = {
  Top: ([, y]) => y < 50,
  Bottom: ([, y]) => y > 50,
  Left: ([x]) => x < 50,
  Right: ([x]) => x > 50,
};

export function eraser([rows, columns]) {
  const size = rows * columns;
  const memory = `try.erased.${rows}x${columns}`;
  const holes = pixelGrid("Erased pixels", columns, size, 0.06);
  const ink = pixelGrid("The digit, with erased pixels filled in", columns, size, 0.06);
  const element = h("div", { class: "erasing" }, holes.element, ink.element);
  const indices = Array.from({ length: size }, (_, index) => index);
  const side = Math.max(rows, columns);
  // The grid is centred in the square pad.
  const along = (cell, cells) => 50 + (100 * (cell + 0.5 - cells / 2)) / side;
  const centre = (index) => [along(index % columns, columns), along(Math.floor(index / columns), rows)];
  let erased;

  function set(chosen) {
    erased = new Set(chosen);
    remember(memory, [...erased]);
    holes.show(indices.map((index) => Number(erased.has(index))));
  }

  function rub([x0, y0], [x1, y1]) {
    const steps = Math.ceil(Math.hypot(x1 - x0, y1 - y0) / 2) || 1;
    const path = Array.from({ length: steps + 1 }, (_, i) => [
      x0 + ((x1 - x0) * i) / steps,
      y0 + ((y1 - y0) * i) / steps,
    ]);
    const isTouched = ([x, y]) => path.some(([px, py]) => Math.hypot(x - px, y - py) <= RADIUS);
    set(indices.filter((index) => erased.has(index) || isTouched(centre(index))));
  }

  set(recall(memory, []));
  return {
    element,
    rub,
    eraseHalf: (name) => set(indices.filter((index) => HALVES[name](centre(index)))),
    restore: () => set([]),
    erased: () => erased,
    show: ink.show,
  };
}
