// What the views need to know of models and data sets.

/** It comes with the service, so choosing it first never starts a download. */
export const BUNDLED_DATASET = "mnist-5k";

export const isId = (reference) => /^[a-z]+_[\da-f]{16}$/.test(reference);
export const modelName = (model) => model.names.join(", ") || model.id;
export const datasetName = (dataset) => dataset.name ?? dataset.id;
export const layers = (model) => [model.width, ...model.hidden_units].join(" → ");
export const isDefault = (model) => model.names.includes("default");
export const usualModel = (models) => models.find(isDefault) ?? models[0];
/** Of a model, whether it predicts a class or a number. Of a data set, whether its cases have either. */
export const hasLabel = (record) => record.classes.length > 0 || record.label_kind === "number";
/** A data set of keyed fields: pictures of whole numbers, each with the text that a person typed for it. */
export const isFields = (dataset) => dataset.label_kind === "text";
export const readsDigits = ({ classes }) =>
  classes.length > 0 && classes.every((label) => /^\d$/.test(label));

/** The service keeps these two pointing at a model, so neither they nor their models can be deleted. */
export const isFixedName = (name) => ["default", "shipped"].includes(name);

/** A table that was stored without its columns' names knows them by number. */
export const columnsOf = ({ columns, width }) =>
  columns ?? Array.from({ length: width }, (_, index) => ({ name: String(index + 1), values: [] }));

/** A reply's rows, each by column name. A table that had no header is answered in lists. */
export function rowsIn({ rows, images, labels }, model) {
  const named = (cells) => Object.fromEntries(columnsOf(model).map(({ name }, at) => [name, cells[at]]));
  return rows ?? images.map((cells, at) => ({ ...named(cells), ...(labels && { label: labels[at] }) }));
}

/** What a model takes, in words. */
export const takes = ({ image_shape: shape, width }) =>
  shape ? `${shape.join(" × ")} pictures` : `rows of ${width} columns`;

/** Whether the cases of `source`, a data set or another model, have every input that `model` needs. */
export function hasInputsOf(model, source) {
  if (isFields(model) || isFields(source)) return isFields(model) === isFields(source);
  if (model.image_shape || source.image_shape) return takes(model) === takes(source);
  const names = new Set(columnsOf(source).map(({ name }) => name));
  return columnsOf(model).every(({ name }) => names.has(name));
}

/** The data in a training request, by name where it has one. */
export function trainedOn({ dataset = "–" }, datasets) {
  const name = (reference) => datasets.find(({ id }) => id === reference)?.name ?? reference;
  return [dataset].flat().map(name).join(" + ");
}
