// What can be done to the registry: promote, download, delete and import.

import { call, multipart, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { isDefault, modelName, readsPictures } from "../core/records.js";
import { button, fileButton } from "../parts/controls.js";
import { slot } from "../parts/slot.js";

const DOWNLOAD_START_MS = 60_000;

async function download(model) {
  const file = await (await request(`v1/models/${model.id}/model.npz`)).blob();
  const link = h("a", { href: URL.createObjectURL(file), download: `${model.names[0] ?? model.id}.npz` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), DOWNLOAD_START_MS);
}

/** `refresh(id)` lists the models again, and shows that one. */
export function registryActions(refresh, signal) {
  const outcome = slot(signal);
  const done = (text, extra) => h("div", { class: "notice good", role: "status" }, h("p", {}, text), extra);
  const run = (waiting, action) => outcome.load(action, waiting).then(outcome.reveal);

  const promote = (model, previous) =>
    run("Promoting", async () => {
      await call("v1/aliases/default", { method: "PUT", body: { model: model.id } });
      await refresh(model.id);
      return done(
        `Calls to “default” now go to ${model.id}.`,
        previous && button("Undo", () => promote(previous)),
      );
    });

  const remove = (model) =>
    confirm(`Delete ${modelName(model)} for good?`) &&
    run("Deleting", async () => {
      await request(`v1/models/${model.id}`, { method: "DELETE" });
      await refresh();
      return done(`Deleted ${modelName(model)}.`);
    });

  const importFile = (file) =>
    run("Importing", async () => {
      const model = await call("v1/models", { body: multipart({ file }) });
      await refresh(model.id);
      return done(`Imported ${file.name} as ${model.id}.`);
    });

  return {
    outcome: outcome.element,
    importButton: fileButton("Import a model", importFile, ".npz"),
    buttonsFor: (model, models) =>
      h(
        "div",
        { class: "actions" },
        !isDefault(model) &&
          button("Promote to default", () => promote(model, models.find(isDefault)), { class: "primary" }),
        readsPictures(model) && h("a", { class: "button", href: `#try/${model.id}` }, "Try it"),
        button("Download", () => run("Downloading", () => download(model))),
        !isDefault(model) && button("Delete", () => remove(model)),
      ),
  };
}
