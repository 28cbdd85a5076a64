// Models: compare them, look inside one, and choose which answers to `default`.

import { listAll } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { usualModel } from "../core/records.js";
import { heading } from "../parts/controls.js";
import { empty, slot } from "../parts/slot.js";
import { registryActions } from "./actions.js";
import { modelDetail } from "./detail.js";
import { modelTable } from "./table.js";

const LEAD = "A model never changes. A name can move, so promoting one is instant and easy to undo.";

export async function modelsView(signal) {
  const datasets = await listAll("v1/datasets", signal);
  const listing = h("section", { class: "panel stack", "aria-label": "All models" });
  const detail = slot(signal);
  const actions = registryActions(refresh, signal);
  let models, table;

  async function list() {
    models = await listAll("v1/models", signal);
    table = modelTable(models, datasets, signal);
    fill(listing, h("div", { class: "spread" }, table.picker, actions.importButton), table.element);
  }

  async function refresh(id) {
    await list();
    history.replaceState(null, "", id ? `#models/${id}` : "#models");
    select(id);
  }

  function select(id) {
    const model = id ? models.find((each) => each.id === id) : usualModel(models);
    table.mark(model?.id);
    if (!model) return detail.show(empty("No such model", "Choose one above, import one, or train one."));
    detail.load(async (modelSignal) =>
      modelDetail(model, datasets, actions.buttonsFor(model, models), modelSignal),
    );
  }

  await list();
  const element = [
    heading(["Compare ", h("em", {}, "models"), "."], LEAD),
    h("div", { class: "stack" }, listing, actions.outcome, detail.element),
  ];
  return { element, select };
}
