// Each step of a picture's way through a model.

import { fill, h } from "../core/dom.js";
import { brief, count } from "../core/format.js";
import { pixelGrid } from "../parts/pixels.js";

const MOST_UNITS = 2500;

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

export function stepsPanel(model) {
  const [rows, columns] = model.image_shape;
  const imageStep = (title) => step(title, pixelGrid(title, columns, model.width));
  const [seen, rebuilt] = [imageStep("What it saw"), imageStep("Reconstruction")];
  const hidden = model.hidden_units.map(hiddenStep);
  return {
    element: h(
      "section",
      { class: "steps", "aria-label": "Inside the model" },
      [seen, ...hidden, rebuilt].map((each) => each.element),
    ),
    show(reading) {
      const { image, erased, activations, reconstruction, error } = reading ?? {};
      seen.show(image, `${columns} × ${rows} pixels`, erased);
      hidden.forEach((layer, index) => layer.show(activations?.[index]));
      rebuilt.show(reconstruction, reconstruction && `error ${brief(error)}`);
    },
  };
}
