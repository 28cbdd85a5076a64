// Tests a model on a data set, and shows which classes it takes for which.

import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { BUNDLED_DATASET, datasetName } from "../core/records.js";
import { recall, remember } from "../core/memory.js";
import { facts, panel, picker } from "../parts/controls.js";
import { measuresIn } from "../parts/results.js";
import { empty, slot } from "../parts/slot.js";
import { canEvaluate, evaluate, wouldSeeTrainingCases } from "./measuring.js";

const MOST_CLASSES = 64;

function matrix({ classes, confusion_matrix: rows }) {
  const worst = Math.max(1, ...rows.flatMap((row, actual) => row.filter((_, guess) => guess !== actual)));
  const label = (index, scope) => h("th", { scope, title: classes[index] }, String(classes[index]));
  const cell = (cases, isRight) =>
    h(
      "td",
      isRight ? { class: "right" } : { class: !cases && "none", "--share": cases / worst },
      String(cases),
    );
  return h(
    "div",
    { class: "scrolls", tabindex: 0, role: "group", "aria-label": "Confusion matrix" },
    h(
      "table",
      { class: "confusion" },
      h("caption", { class: "hint" }, "A row for each true class, and a column for each answer"),
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          h("td"),
          classes.map((_, index) => label(index, "col")),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map((row, actual) =>
          h(
            "tr",
            {},
            label(actual, "row"),
            row.map((cases, guess) => cell(cases, guess === actual)),
          ),
        ),
      ),
    ),
  );
}

function report(result, isTrainingData) {
  const measures = measuresIn(result);
  if (!measures.length) return empty("No labels", `The ${result.split} split has none to compare with.`);
  return h(
    "div",
    { class: "stack" },
    isTrainingData && h("p", { class: "notice" }, "The model learnt from these cases, so they flatter it."),
    facts([...measures, [`${result.split} cases`, count(result.count)]]),
    result.confusion_matrix &&
      (result.classes.length > MOST_CLASSES
        ? h("p", { class: "hint" }, "Too many classes to draw.")
        : matrix(result)),
  );
}

export function testPanel(model, datasets, signal) {
  const suitable = datasets.filter((dataset) => canEvaluate(model, dataset));
  if (!suitable.length)
    return panel("Test", empty("Nothing to test on", "No data set has its inputs and labels."));
  const memory = `models.confusion.${model.id}`;
  const find = (reference) => suitable.find(({ id, name }) => reference === id || reference === name);
  const trainedOn = [model.request.dataset].flat();
  // The shipped model also learnt from data that must be downloaded, which merely looking should not start.
  const own = trainedOn.includes(BUNDLED_DATASET) ? [] : trainedOn;
  const preferred = [recall(memory), ...own, BUNDLED_DATASET].filter(Boolean);
  const first = preferred.map(find).find(Boolean) ?? suitable[0];
  const place = slot(signal);

  function choose(id) {
    remember(memory, id);
    const isTrainingData = wouldSeeTrainingCases(model, find(id), datasets);
    place.load(
      async (testSignal) => report(await evaluate(model, id, testSignal), isTrainingData),
      "Evaluating",
    );
  }

  choose(first.id);
  const options = suitable.map((dataset) => [dataset.id, datasetName(dataset)]);
  return panel("Test", picker("Test on", options, first.id, choose), place.element);
}
