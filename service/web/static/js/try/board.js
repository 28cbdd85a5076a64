// The pad with its tools: writing a digit or a number on the sketch, or erasing from what the model saw.

import { fill, h } from "../core/dom.js";
import { recall, remember } from "../core/memory.js";
import { acceptDrops, button, fileButton, segments } from "../parts/controls.js";
import { HALVES } from "./eraser.js";
import { example } from "./examples.js";
import { pad } from "./pad.js";

// The first flick of a stroke is not yet a digit.
const SMALLEST_DIGIT = 25;
const TOOLS = {
  digit: { title: "Digit", penWidth: 7.5, examples: [..."0123456789"] },
  number: { title: "Number", penWidth: 2.5, examples: ["365", "42", "1986", "7025"] },
  erase: { title: "Erase and fill in", penWidth: 7.5 },
};
const KEYS = "Arrow keys move, Space lowers or lifts the pen, 0–9 write a digit, and Delete clears.";

/** Has the `offered` tools, and opens on the `preferred`. Calls `restart` when the picture is replaced, and `update` when it only changes. */
export function board(sketch, eraser, { update, restart, offered, preferred }, signal) {
  let tool = offered.find((name) => name === (preferred ?? recall("try.tool"))) ?? "digit";
  let isDrawing = false;
  const shortcuts = h("div", { class: "shortcuts", role: "group", "aria-label": "Shortcuts" });
  const titles = offered.map((name) => [name, TOOLS[name].title]);
  const toolbar = segments("Tool", titles, tool, changeTool);
  const write = (text) => replace({ strokes: example(text), isExample: true });

  function erasing(change) {
    change();
    update();
  }

  function replace(content) {
    sketch.replace(content);
    if (tool === "erase") useTool("digit");
    restart();
  }

  function undo() {
    if (eraser.erased().size) return erasing(eraser.restore);
    sketch.undo();
    restart();
  }

  function changeTool(chosen) {
    const changesSubject = [tool, chosen].includes("number");
    if (changesSubject && sketch.isExample())
      sketch.replace({ strokes: example(chosen === "number" ? "365" : "3"), isExample: true });
    useTool(chosen);
    (changesSubject ? restart : update)();
  }

  function useTool(chosen) {
    remember("try.tool", (tool = chosen));
    toolbar.querySelector(`[value=${tool}]`).checked = true;
    surface.dataset.tool = tool;
    sketch.usePen(TOOLS[tool].penWidth);
    if (tool !== "erase") eraser.restore();
    const writer = (text) => button(text, () => write(text), { "aria-label": `Write ${text}` });
    const half = (name) =>
      button(name, () => erasing(() => eraser.eraseHalf(name)), { "aria-label": `${name} half` });
    fill(shortcuts, TOOLS[tool].examples?.map(writer) ?? Object.keys(HALVES).map(half));
  }

  const pen = {
    down(point) {
      if (tool === "erase") return erasing(() => eraser.rub(point, point));
      const startsAfresh = !sketch.isDrawn();
      isDrawing = true;
      sketch.begin(point);
      if (startsAfresh) restart();
    },
    move(from, to) {
      if (tool === "erase") return erasing(() => eraser.rub(from, to));
      sketch.extend(to);
      if (tool === "digit") update();
    },
    up() {
      isDrawing = false;
      update();
    },
  };

  function onkeydown({ key, ctrlKey, metaKey, altKey }) {
    if (ctrlKey || metaKey || altKey) return;
    if (/^\d$/.test(key)) write(key);
    if (key === "Delete" || key === "Backspace") replace();
  }

  const usePhoto = (photo) => photo && replace({ photo });
  const labels = { "aria-label": "Drawing pad", "aria-describedby": "pad-keys" };
  const surface = pad(pen, { ...labels, onkeydown }, sketch.layers, eraser.element);
  document.addEventListener("paste", (event) => usePhoto(event.clipboardData.files[0]), { signal });
  useTool(tool);
  const element = h(
    "section",
    { class: "board", "aria-label": "Your writing" },
    offered.length > 1 && toolbar,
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
  return {
    element,
    tool: () => tool,
    isDrawing: () => isDrawing,
    hasBarelyBegun: () => isDrawing && sketch.extent() < SMALLEST_DIGIT,
  };
}
