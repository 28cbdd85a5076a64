// The models side by side: the errors that training measured, or all on one data set.

import { fill, h } from "../core/dom.js";
import { moment, percent } from "../core/format.js";
import { datasetName, layers, modelName, trainedOn } from "../core/records.js";
import { recall, remember } from "../core/memory.js";
import { picker } from "../parts/controls.js";
import { failure } from "../parts/slot.js";
import { canEvaluate, evaluate } from "./confusion.js";

function ownError({ metrics }) {
  const split = ["test", "validation", "train"].find((name) => metrics[name]?.error_rate != null);
  return split && { split, error_rate: metrics[split].error_rate };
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
    results.forEach((result, index) =>
      fill(
        cells[index],
        result?.error_rate == null
          ? "–"
          : h(
              "div",
              {},
              h("b", {}, percent(result.error_rate, 2)),
              h("span", { class: "bar", "--share": result.error_rate / worst }),
              h("small", {}, result.split),
            ),
      ),
    );
  }

  async function compareOn(dataset, testSignal) {
    const results = [];
    for (const cell of cells) fill(cell, "…");
    for (const model of models) {
      results.push(canEvaluate(model, dataset) ? await evaluate(model, dataset, testSignal) : null);
      showErrors(results);
    }
  }

  function compare(id) {
    remember("models.compare", id);
    comparing?.abort();
    comparing = new AbortController();
    fill(problem);
    const dataset = datasets.find((each) => each.id === id);
    if (!dataset) return showErrors(models.map(ownError));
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
              column("Error"),
            ),
          ),
          h("tbody", {}, rows),
        ),
      ),
    ],
    mark: (id) => rows.forEach((each) => (each.ariaCurrent = each.dataset.model === id ? "true" : null)),
  };
}
