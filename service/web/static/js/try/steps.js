// Each step of a picture's way through a model.

import { fill, h } from "../core/dom.js";
import { brief, count } from "../core/format.js";
import { hasLabel } from "../core/records.js";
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
  function showActivities(values) {
    if (!values) return show();
    const [low, high] = [Math.min(...values), Math.max(...values)];
    if (low >= 0 && high <= 1)
      return show(values, `${count(values.filter((value) => value > 0.5).length)} of ${count(units)} on`);
    // Units such as those of an autoencoder's code are not on or off.
    show(
      values.map((value) => (value - low) / (high - low)),
      `${count(units)} numbers, ${brief(low)} to ${brief(high)}`,
    );
  }
  return { element, show: showActivities };
}

export function stepsPanel(model) {
  const [rows, columns] = model.image_shape;
  const imageStep = (title) => step(title, pixelGrid(title, columns, model.width));
  const [seen, rebuilt] = [imageStep("What it saw"), imageStep("Reconstruction")];
  // Only `predict` gives back the small picture.
  seen.element.hidden = !hasLabel(model);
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
