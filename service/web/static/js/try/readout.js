// Shows what a model made of a picture: its answer, and each step on the way.

import { fill, h } from "../core/dom.js";
import { brief, count, percent } from "../core/format.js";
import { pixelGrid } from "../parts/pixels.js";

const MOST_BARS = 12;
const MOST_UNITS = 2500;

function verdict(reading) {
  if (!reading)
    return [h("output", { class: "label blank" }, "?"), h("p", { class: "hint" }, "Waiting for a digit")];
  const label = String(reading.label);
  return [
    h("output", { class: label.length > 2 ? "label long" : "label" }, label),
    h("p", { class: "confidence" }, h("b", {}, percent(reading.confidence)), " sure"),
    h(
      "p",
      { class: reading.unfamiliar ? "badge doubt" : "badge good" },
      reading.unfamiliar ? "Unfamiliar" : "Familiar",
    ),
    reading.unfamiliar && h("p", { class: "hint" }, "Unlike the training data, so doubt this answer."),
  ];
}

function bars(classes, reading) {
  const rows = classes.map((label, index) => ({ label, share: reading?.probabilities[index] }));
  if (rows.length > MOST_BARS) rows.sort((a, b) => b.share - a.share).length = MOST_BARS;
  return rows.map(({ label, share }) =>
    h(
      "li",
      { class: label === reading?.label && "chosen" },
      h("span", { title: label }, String(label)),
      h("span", { class: "bar", "--share": share ?? 0 }),
      h("span", {}, percent(share)),
    ),
  );
}

function step(title, grid, kind) {
  const note = h("small");
  const element = h("figure", { class: kind }, grid.element, h("figcaption", {}, title, note));
  return {
    element,
    show(values, text, marked) {
      grid.show(values, marked);
      fill(note, values ? text : "–");
    },
  };
}

function hiddenStep(units, index) {
  const title = `Hidden layer ${index + 1}`;
  const size = Math.min(units, MOST_UNITS);
  const { element, show } = step(title, pixelGrid(title, Math.ceil(Math.sqrt(size)), size, 0.2), "units");
  const active = (values) => count(values.filter((value) => value > 0.5).length);
  return { element, show: (values) => show(values, values && `${active(values)} of ${count(units)} on`) };
}

export function readout(model) {
  const [rows, columns] = model.image_shape;
  const imageStep = (title) => step(title, pixelGrid(title, columns, model.width));
  const [seen, rebuilt] = [imageStep("What it saw"), imageStep("Reconstruction")];
  const hidden = model.hidden_units.map(hiddenStep);
  const answer = h("div", { class: "verdict", role: "status" });
  const list = h("ol", { class: "probabilities", "aria-label": "Probabilities" });

  function show(reading, erased) {
    fill(answer, verdict(reading));
    fill(list, bars(model.classes, reading));
    seen.show(reading?.image, `${columns} × ${rows} pixels`, erased);
    hidden.forEach((layer, index) => layer.show(reading?.activations[index]));
    rebuilt.show(reading?.reconstruction, reading && `error ${brief(reading.error)}`);
  }

  show(null);
  return {
    show,
    answer: h("section", { class: "answer", "aria-label": "The answer" }, answer, list),
    steps: h(
      "section",
      { class: "steps", "aria-label": "Inside the model" },
      [seen, ...hidden, rebuilt].map((each) => each.element),
    ),
  };
}
