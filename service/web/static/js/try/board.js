// The pad with its tools: drawing on the sketch, or erasing from what the model saw.

import { fill, h } from "../core/dom.js";
import { recall, remember } from "../core/memory.js";
import { acceptDrops, button, fileButton, segments } from "../parts/controls.js";
import { HALVES } from "./eraser.js";
import { EXAMPLES } from "./examples.js";
import { pad } from "./pad.js";

// The first flick of a stroke is not yet a digit.
const SMALLEST_DIGIT = 25;
const TOOLS = [
  ["draw", "Draw"],
  ["erase", "Erase and fill in"],
];
const KEYS = "Arrow keys move, Space lowers or lifts the pen, 0–9 write a digit, and Delete clears.";

/** Calls `onSketch` when the picture changes, and `onErase` when only the erased pixels do. */
export function board(sketch, eraser, { onSketch, onErase }, signal) {
  let tool = recall("try.tool", "draw");
  const shortcuts = h("div", { class: "shortcuts", role: "group", "aria-label": "Shortcuts" });
  const toolbar = segments("Tool", TOOLS, tool, (chosen) => erasing(() => useTool(chosen)));

  function erasing(change) {
    change();
    onErase();
  }

  function replace(content) {
    sketch.replace(content);
    eraser.restore();
    if (tool !== "draw") useTool("draw");
    onSketch();
  }

  function undo() {
    if (tool === "erase") return erasing(eraser.restore);
    sketch.undo();
    onSketch();
  }

  function useTool(chosen) {
    remember("try.tool", (tool = chosen));
    toolbar.querySelector(`[value=${tool}]`).checked = true;
    surface.dataset.tool = tool;
    if (tool === "draw") eraser.restore();
    const example = (_, digit) =>
      button(digit, () => replace({ example: digit }), { "aria-label": `Write a ${digit}` });
    const half = (name) =>
      button(name, () => erasing(() => eraser.eraseHalf(name)), { "aria-label": `${name} half` });
    fill(shortcuts, tool === "draw" ? EXAMPLES.map(example) : Object.keys(HALVES).map(half));
  }

  const pen = {
    down: (point) => (tool === "draw" ? sketch.begin(point) : erasing(() => eraser.rub(point, point))),
    move(from, to) {
      if (tool === "erase") return erasing(() => eraser.rub(from, to));
      sketch.extend(to);
      if (sketch.extent() > SMALLEST_DIGIT) onSketch();
    },
    up: () => tool === "draw" && onSketch(),
  };

  function onkeydown({ key, ctrlKey, metaKey, altKey }) {
    if (ctrlKey || metaKey || altKey) return;
    if (/^\d$/.test(key)) replace({ example: Number(key) });
    if (key === "Delete" || key === "Backspace") replace();
  }

  const usePhoto = (file) => file && replace({ file });
  const labels = { "aria-label": "Drawing pad", "aria-describedby": "pad-keys" };
  const surface = pad(pen, { ...labels, onkeydown }, sketch.layers, eraser.element);
  document.addEventListener("paste", (event) => usePhoto(event.clipboardData.files[0]), { signal });
  useTool(tool);
  return h(
    "section",
    { class: "board", "aria-label": "Your digit" },
    toolbar,
    acceptDrops(surface, usePhoto),
    h("p", { id: "pad-keys", class: "hint" }, KEYS),
    shortcuts,
    h(
      "div",
      { class: "actions" },
      button("Clear", () => replace()),
      button("Undo", undo),
      fileButton("Use a photo", usePhoto, "image/*"),
    ),
  );
}
