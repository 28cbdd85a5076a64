// The models side by side: their errors on cases that they did not learn from.

import { fill, h } from "../core/dom.js";
import { moment } from "../core/format.js";
import { mayPass } from "../core/problems.js";
import { datasetName, layers, modelName, trainedOn } from "../core/records.js";
import { recall, remember } from "../core/memory.js";
import { picker } from "../parts/controls.js";
import { measuresIn } from "../parts/results.js";
import { failure } from "../parts/slot.js";
import { heldOut, scoresOn } from "./measuring.js";

/** Only error rates get a bar, since other measures are each on the scale of their own data. */
function score(result, worstRate) {
  const [[title, text] = []] = measuresIn(result);
  if (!text) return h("span", { title: result?.refusal ?? "It has no held-out cases here." }, "–");
  const isRate = result.error_rate != null;
  return h(
    "div",
    {},
    h("b", {}, text),
    isRate
      ? h("span", { class: "bar", "--share": result.error_rate / worstRate })
      : h("span", { class: "hint" }, title),
    h("small", {}, result.split),
  );
}

/** Data that one model cannot take is no reason to leave the others unmeasured. */
function asRefusal(error) {
  if (mayPass(error)) throw error;
  return { refusal: error.message };
}

function row(model, datasets, errorCell) {
  return h(
    "tr",
    { "data-model": model.id },
    h("th", { scope: "row" }, h("a", { href: `#models/${model.id}` }, modelName(model))),
    h("td", { class: "wide" }, layers(model)),
    h("td", { class: "wide" }, trainedOn(model.request, datasets)),
    h("td", { class: "wide" }, moment(model.created_at)),
    errorCell,
  );
}

export function modelTable(models, datasets, signal) {
  const cells = models.map(() => h("td", { class: "error-rate" }));
  const rows = models.map((model, index) => row(model, datasets, cells[index]));
  const problem = h("div", { class: "slot" });
  let comparing = null;

  function showErrors(results) {
    const worst = Math.max(1e-9, ...results.map((result) => result?.error_rate ?? 0));
    results.forEach((result, index) => fill(cells[index], score(result, worst)));
  }

  async function compareOn(dataset, testSignal) {
    const results = [];
    for (const cell of cells) fill(cell, "…");
    for (const model of models) {
      results.push(await scoresOn(model, dataset, datasets, testSignal).catch(asRefusal));
      showErrors(results);
    }
  }

  function compare(id) {
    remember("models.compare", id);
    comparing?.abort();
    comparing = new AbortController();
    fill(problem);
    const dataset = datasets.find((each) => each.id === id);
    if (!dataset) return showErrors(models.map((model) => heldOut(model)));
    const testSignal = AbortSignal.any([signal, comparing.signal]);
    compareOn(dataset, testSignal).catch(
      (error) =>
        testSignal.aborted ||
        fill(
          problem,
          failure(error, () => compare(id)),
        ),
    );
  }

  const chosen = recall("models.compare", "");
  const options = [
    ["", "each model's own data"],
    ...datasets.map((dataset) => [dataset.id, datasetName(dataset)]),
  ];
  const column = (title, kind) => h("th", { scope: "col", class: kind }, title);
  compare(chosen);
  return {
    picker: picker("Compare on", options, chosen, compare),
    element: [
      problem,
      h(
        "div",
        { class: "scrolls listing" },
        h(
          "table",
          { class: "model-table" },
          h(
            "thead",
            {},
            h(
              "tr",
              {},
              column("Model"),
              ["Layers", "Trained on", "Made"].map((title) => column(title, "wide")),
              column("On held-out cases"),
            ),
          ),
          h("tbody", {}, rows),
        ),
      ),
    ],
    mark: (id) => rows.forEach((each) => (each.ariaCurrent = each.dataset.model === id ? "true" : null)),
  };
}
