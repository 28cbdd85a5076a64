// Numbers in 0..1 as a grid of cells, coloured by the style sheet.

import { svg } from "../core/dom.js";

export function pixelGrid(label, columns, size, gap = 0) {
  const cells = Array.from({ length: size }, (_, index) =>
    svg("rect", {
      x: (index % columns) + gap / 2,
      y: Math.floor(index / columns) + gap / 2,
      width: 1 - gap,
      height: 1 - gap,
      "fill-opacity": 0,
    }),
  );
  const viewBox = `0 0 ${columns} ${Math.ceil(size / columns)}`;
  const element = svg("svg", { class: "pixels", viewBox, role: "img", "aria-label": label }, cells);

  /** Cells whose index is in `marked` stand out. */
  function show(values, marked = new Set()) {
    cells.forEach((cell, index) => {
      cell.setAttribute("fill-opacity", values?.[index] ?? 0);
      cell.classList.toggle("marked", marked.has(index));
    });
  }

  return { element, show };
}
