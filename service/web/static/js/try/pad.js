// A square that turns a mouse, a finger or the arrow keys into pen movements, in 0..100 each way.

import { h } from "../core/dom.js";

const STEP = 100 / 16;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const clamp = (value) => Math.round(10 * Math.min(Math.max(value, 0), 99.9)) / 10;

/** `pen` has `down(point)`, `move(from, to)` and `up()`. */
export function pad(pen, attributes, ...layers) {
  const cursor = h("div", { class: "cursor" });
  const element = h("div", { class: "pad", tabindex: 0, role: "application", ...attributes }, layers, cursor);
  let position = null;
  let isDown = false;

  function moveTo(point) {
    const from = position;
    position = point.map(clamp);
    cursor.style.setProperty("--x", position[0]);
    cursor.style.setProperty("--y", position[1]);
    if (isDown) pen.move(from, position);
  }

  function setDown(down) {
    if (down === isDown) return;
    isDown = down;
    cursor.classList.toggle("down", down);
    if (down) pen.down(position);
    else pen.up();
  }

  function pointAt(event) {
    const box = element.getBoundingClientRect();
    return [(100 * (event.clientX - box.left)) / box.width, (100 * (event.clientY - box.top)) / box.height];
  }

  element.addEventListener("pointerdown", (event) => {
    if (!event.isPrimary || event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    setDown(false);
    moveTo(pointAt(event));
    setDown(true);
  });
  element.addEventListener("pointermove", (event) => {
    if (element.hasPointerCapture(event.pointerId) && event.isPrimary) moveTo(pointAt(event));
  });
  for (const type of ["pointerup", "pointercancel", "blur"])
    element.addEventListener(type, () => setDown(false));
  // Otherwise a phone takes a quick stroke for a fling, and spends the next tap on stopping it.
  element.addEventListener("touchmove", (event) => event.preventDefault(), { passive: false });
  element.addEventListener("keydown", (event) => {
    const arrow = ARROWS[event.key];
    if (arrow) moveTo(position.map((value, axis) => value + STEP * arrow[axis]));
    else if (event.key !== " ") return;
    else if (!event.repeat) setDown(!isDown);
    event.preventDefault();
  });
  moveTo([4.5 * STEP, 3.5 * STEP]);
  return element;
}
