// One model: its scores, weights, samples, mistakes and curves.

import { call } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { count } from "../core/format.js";
import { answer } from "../core/jobs.js";
import { layers, modelName, rowsIn } from "../core/records.js";
import { recall, remember } from "../core/memory.js";
import { button, disclosure, facts, panel, picker } from "../parts/controls.js";
import { fetchPicture, picture } from "../parts/picture.js";
import { curves, scores } from "../parts/results.js";
import { empty, slot } from "../parts/slot.js";
import { rowsTable } from "../parts/table.js";
import { missingLikelihood } from "./measuring.js";
import { testPanel } from "./test.js";

function weightsPanel(model, signal) {
  const memory = `models.layer.${model.id}`;
  const place = h("div");
  function show(layer) {
    remember(memory, layer);
    fill(
      place,
      picture(`v1/models/${model.id}/weights.png?layer=${layer}`, `Weights of layer ${layer}`, signal),
    );
  }
  const options = model.hidden_units.map((units, index) => [
    `${index + 1}`,
    `${index + 1}, of ${count(units)} units`,
  ]);
  show(recall(memory, "1"));
  return panel("Weights", picker("Layer", options, recall(memory), show), place);
}

async function samples(model, { label, seed }, signal) {
  const asked = { seed, ...(label && { label: model.classes.find((each) => String(each) === label) }) };
  if (model.image_shape) {
    const query = new URLSearchParams({ count: 49, scale: 4, ...asked });
    return fetchPicture(`v1/models/${model.id}/samples.png?${query}`, "Samples from the model", { signal });
  }
  const reply = await answer(`v1/models/${model.id}/sample`, { count: 10, ...asked }, signal);
  return rowsTable("Samples from the model", rowsIn(reply, model));
}

function samplesPanel(model, signal) {
  const memory = `models.samples.${model.id}`;
  const query = recall(memory, { seed: 0 });
  const place = slot(signal);
  function show(change) {
    remember(memory, Object.assign(query, change));
    place.load((drawSignal) => samples(model, query, drawSignal), "Drawing");
  }
  const options = [["", "any"], ...model.classes.map((label) => [String(label), String(label)])];
  show();
  return panel(
    "Samples",
    h(
      "div",
      { class: "spread" },
      model.classes.length > 0 && picker("Class", options, query.label, (label) => show({ label })),
      button("Draw more", () => show({ seed: query.seed + 1 })),
    ),
    h("div", { class: "digits" }, place.element),
  );
}

function historyPanel(model, signal) {
  const place = slot(signal);
  place.load(async () => {
    const { epochs } = await call(`v1/models/${model.id}/history`, { signal });
    return epochs.length ? curves(epochs) : empty("No history", "This model has no record of its epochs.");
  });
  const request = h("pre", {}, JSON.stringify(model.request, null, 2));
  return panel("Training", place.element, disclosure("The full request", "models.request", request));
}

export function modelDetail(model, datasets, actions, signal) {
  return h(
    "div",
    { class: "stack detail" },
    h(
      "section",
      { class: "panel stack" },
      h("header", { class: "spread" }, h("h2", {}, modelName(model)), actions.buttons),
      actions.names,
      scores(model.metrics),
      missingLikelihood(model, signal),
      facts([
        ["layers", layers(model)],
        ["preset", model.request.preset],
        ["id", model.id],
      ]),
    ),
    h(
      "div",
      { class: "gallery" },
      weightsPanel(model, signal),
      samplesPanel(model, signal),
      testPanel(model, datasets, signal),
    ),
    historyPanel(model, signal),
  );
}
