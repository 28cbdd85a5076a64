// What the views need to know of models and data sets.

/** It comes with the service, so choosing it first never starts a download. */
export const BUNDLED_DATASET = "mnist-5k";

export const modelName = (model) => model.names.join(", ") || model.id;
export const datasetName = (dataset) => dataset.name ?? dataset.id;
export const layers = (model) => [model.width, ...model.hidden_units].join(" → ");
export const isDefault = (model) => model.names.includes("default");
export const usualModel = (models) => models.find(isDefault) ?? models[0];
export const readsPictures = (model) => model.image_shape !== null && model.classes.length > 0;
