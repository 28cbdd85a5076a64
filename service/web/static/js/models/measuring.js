// Measures a model on a data set, and never passes off its training cases as a test.

import { answer } from "../core/jobs.js";
import { hasInputsOf, hasLabel, isFields, readsDigits } from "../core/records.js";
import { scores } from "../parts/results.js";
import { slot } from "../parts/slot.js";

const isDensity = (model) => model.request.preset === "density";

export function canEvaluate(model, dataset) {
  if (isFields(dataset)) return model.image_shape !== null && readsDigits(model);
  if (!hasInputsOf(model, dataset)) return false;
  if (!model.classes.length) return !hasLabel(model) || hasLabel(dataset);
  const known = new Set(model.classes.map(String));
  return dataset.classes.length > 0 && dataset.classes.every((label) => known.has(String(label)));
}

/** A table that was uploaded twice is known by its size and its first cells. */
function identity({ id, counts, reading }) {
  const columns = reading?.columns?.map(({ name, examples }) => [name, examples]);
  return columns?.length ? JSON.stringify([counts.train, columns]) : id;
}

/** Whether `evaluate` would use cases that the model learnt from: it is their data, and has no other split. */
export function wouldSeeTrainingCases(model, dataset, datasets) {
  const learnt = datasets.filter(({ id }) => model.datasets?.includes(id)).map(identity);
  return learnt.includes(identity(dataset)) && !dataset.counts.test && !dataset.counts.validation;
}

/** A likelihood needs log Z, which is slow to find, so it is asked for only where it is the model's purpose. */
export function evaluate(model, datasetId, signal) {
  const body = { dataset: datasetId, log_likelihood: isDensity(model), stack: false };
  return answer(`v1/models/${model.id}/evaluate`, body, signal);
}

/** A density run that had no validation cases did not need its likelihood, so it is worked out now. */
export function missingLikelihood(model, signal) {
  if (!isDensity(model) || model.metrics.log_z || !model.datasets) return null;
  const place = slot(signal);
  place.load(async () => {
    const { split, log_likelihood, log_z } = await evaluate(model, model.datasets[0], signal);
    return scores({ [split]: { log_likelihood }, log_z });
  }, "Working out the likelihood");
  return place.element;
}

/** What training measured on the first of `splits` that it had, or null. */
export function heldOut({ metrics }, splits = ["test", "validation"]) {
  const split = splits.find((name) => metrics[name]);
  return split ? { split, ...metrics[split] } : null;
}

/** The model's scores on cases of the data set that it did not learn from, or null if there are none. */
export async function scoresOn(model, dataset, datasets, signal) {
  if (wouldSeeTrainingCases(model, dataset, datasets)) return heldOut(model, ["validation"]);
  if (!canEvaluate(model, dataset)) return null;
  const result = await evaluate(model, dataset.id, signal);
  return result.split === "train" ? { ...result, split: "all cases" } : result;
}
