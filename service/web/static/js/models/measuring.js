// Measures a model on a data set, and never passes off its training cases as a test.

import { answer } from "../core/jobs.js";
import { hasInputsOf, hasLabel, isFields, readsDigits } from "../core/records.js";

export function canEvaluate(model, dataset) {
  if (isFields(dataset)) return model.image_shape !== null && readsDigits(model);
  if (!hasInputsOf(model, dataset)) return false;
  if (!model.classes.length) return !hasLabel(model) || hasLabel(dataset);
  const known = new Set(model.classes.map(String));
  return dataset.classes.length > 0 && dataset.classes.every((label) => known.has(String(label)));
}

/** Whether `evaluate` would use cases that the model learnt from: it is their data, and has no other split. */
export const wouldSeeTrainingCases = (model, { id, counts }) =>
  [model.request.dataset].flat().includes(id) && !counts.test && !counts.validation;

export const evaluate = (model, dataset, signal) =>
  answer(`v1/models/${model.id}/evaluate`, { dataset: dataset.id, log_likelihood: false }, signal);

/** What training measured on the first of `splits` that it had, or null. */
export function heldOut({ metrics }, splits = ["test", "validation"]) {
  const split = splits.find((name) => metrics[name]);
  return split ? { split, ...metrics[split] } : null;
}

/** The model's scores on cases of the data set that it did not learn from, or null if there are none. */
export async function scoresOn(model, dataset, signal) {
  if (wouldSeeTrainingCases(model, dataset)) return heldOut(model, ["validation"]);
  if (!canEvaluate(model, dataset)) return null;
  const result = await evaluate(model, dataset, signal);
  return result.split === "train" ? { ...result, split: "all cases" } : result;
}
