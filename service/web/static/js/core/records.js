// What the views need to know of models and data sets.

/** It comes with the service, so choosing it first never starts a download. */
export const BUNDLED_DATASET = "mnist-5k";

export const modelName = (model) => model.names.join(", ") || model.id;
export const datasetName = (dataset) => dataset.name ?? dataset.id;
export const layers = (model) => [model.width, ...model.hidden_units].join(" → ");
export const isDefault = (model) => model.names.includes("default");
export const usualModel = (models) => models.find(isDefault) ?? models[0];
const readsPictures = (model) => model.image_shape !== null && model.classes.length > 0;
export const readsDigits = (model) =>
  readsPictures(model) && model.classes.every((label) => /^\d$/.test(label));
export const canTry = (model) => readsPictures(model) || model.image_shape === null;

/** The service keeps these two pointing at a model, so neither they nor their models can be deleted. */
export const isFixedName = (name) => ["default", "shipped"].includes(name);

/** A table that was stored without its columns' names knows them by number. */
export const columnsOf = ({ columns, width }) =>
  columns ?? Array.from({ length: width }, (_, index) => ({ name: String(index + 1), values: [] }));

/** What a model takes, in words. */
export const takes = ({ image_shape: shape, width }) =>
  shape ? `${shape.join(" × ")} pictures` : `rows of ${width} columns`;

/** The data in a training request, by name where it has one. */
export function trainedOn({ dataset = "–" }, datasets) {
  const name = (reference) => datasets.find(({ id }) => id === reference)?.name ?? reference;
  return [dataset].flat().map(name).join(" + ");
}
