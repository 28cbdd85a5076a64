// Models: compare them, look inside one, and choose which answers to `default`.

import { call, listAll } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { poll } from "../core/jobs.js";
import { usualModel } from "../core/records.js";
import { heading } from "../parts/controls.js";
import { empty, slot } from "../parts/slot.js";
import { registryActions } from "./actions.js";
import { modelDetail } from "./detail.js";
import { modelTable } from "./table.js";

const LEAD = "A model never changes. A name can move, so promoting one is instant and easy to undo.";

async function registry(options) {
  const [models, { history: moves }] = await Promise.all([
    listAll("v1/models", options),
    call("v1/aliases/default", options),
  ]);
  const earlier = moves.map((move) => models.find(({ id }) => id === move.model && id !== moves[0].model));
  return { models, previousDefault: earlier.find(Boolean) };
}

const outline = (...models) => JSON.stringify(models.map((model) => [model?.id, model?.names]));

export async function modelsView(signal) {
  const datasets = await listAll("v1/datasets", { signal });
  const listing = h("section", { class: "panel stack", "aria-label": "All models" });
  const detail = slot(signal);
  const actions = registryActions(() => models, refresh, signal);
  let models, table, shown;

  function list(found) {
    models = found.models;
    table = modelTable(models, datasets, signal);
    const buttons = h(
      "div",
      { class: "actions" },
      actions.backTo(found.previousDefault),
      actions.importButton,
    );
    fill(listing, h("div", { class: "spread" }, table.picker, buttons), table.element);
  }

  async function refresh(id, suggestedName) {
    list(await registry({ signal }));
    history.replaceState(null, "", id ? `#models/${id}` : "#models");
    select(id, suggestedName);
  }

  /** Runs end, and other tabs and programs move names. The model on show is left alone if it can be. */
  async function keepUp(options) {
    const before = models;
    const found = await registry(options);
    if (models !== before || outline(...found.models) === outline(...models)) return;
    list(found);
    if (outline(models.find(({ id }) => id === shown?.id)) === outline(shown)) table.mark(shown?.id);
    else select(shown.id);
  }

  function select(id, suggestedName) {
    const model = (shown = id
      ? models.find((each) => each.id === id || each.names.includes(id))
      : usualModel(models));
    table.mark(model?.id);
    if (!model) return detail.show(empty("No such model", "It may have been deleted. Choose another above."));
    detail.load(async (modelSignal) =>
      modelDetail(model, datasets, actions.on(model, suggestedName), modelSignal),
    );
  }

  list(await registry({ signal }));
  poll(keepUp, signal);
  const element = [
    heading(["Compare ", h("em", {}, "models"), "."], LEAD),
    h("div", { class: "stack" }, listing, actions.outcome, detail.element),
  ];
  return { element, select };
}
