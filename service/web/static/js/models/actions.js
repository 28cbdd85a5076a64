// What can be done to the registry: name, promote, download, delete and import.

import { call, multipart, request, save } from "../core/api.js";
import { h } from "../core/dom.js";
import { hasLabel, isDefault, isFixedName, isId, modelName } from "../core/records.js";
import { button, fileButton } from "../parts/controls.js";
import { checkName, defaultWarning, mayTakeName } from "../parts/names.js";
import { done, slot } from "../parts/slot.js";

async function download(model, format) {
  const name = model.names.find((each) => !isFixedName(each)) ?? model.id;
  await save(await request(`v1/models/${model.id}/model.${format}`), `${name}.${format}`);
}

/** The name that a file was downloaded under, without the count that a browser adds to a second copy. */
function nameIn(file) {
  const name = file.name.replace(/( ?\(\d+\))?\.npz$/, "");
  return isFixedName(name) || isId(name) ? "" : name;
}

/** `models()` are those listed. `refresh(id, suggestedName)` lists them again, and shows that one. */
export function registryActions(models, refresh, signal) {
  const outcome = slot(signal);
  const run = (waiting, action) => outcome.load(action, waiting).then(outcome.reveal);
  const alias = (name, options) => request(`v1/aliases/${encodeURIComponent(name)}`, options);

  const giveName = (model, name, news) =>
    run("Naming", async () => {
      await checkName(name);
      await alias(name, { method: "PUT", body: { model: model.id } });
      await refresh(model.id);
      return done(news);
    });

  function promote(model) {
    const warning = defaultWarning(models().find(isDefault), model);
    if (!warning || confirm(warning))
      giveName(model, "default", `The default model is now ${modelName(model)}.`);
  }

  const removeName = (model, name) =>
    run("Removing", async () => {
      await alias(name, { method: "DELETE" });
      await refresh(model.id, name);
      return done(`Removed the name “${name}”. The model stays.`);
    });

  const remove = (model) =>
    confirm(`Delete ${modelName(model)} for good?`) &&
    run("Deleting", async () => {
      await request(`v1/models/${model.id}?names=true`, { method: "DELETE" });
      await refresh();
      return done(`Deleted ${modelName(model)}.`);
    });

  const importFile = (file) =>
    run("Importing", async () => {
      const model = await call("v1/models", { body: multipart({ file }) });
      await refresh(model.id, nameIn(file));
      return done(`Imported ${file.name}. You can name it below.`);
    });

  function names(model, suggestedName) {
    const input = h("input", {
      value: suggestedName,
      required: true,
      "aria-label": "New name",
      placeholder: "A name",
      autocapitalize: "off",
    });
    function onsubmit(event) {
      event.preventDefault();
      const name = input.value.trim();
      const isTaken = models().some((other) => other.id !== model.id && other.names.includes(name));
      if (name === "default") promote(model);
      else if (mayTakeName(name, isTaken && "another model")) giveName(model, name, `Named it “${name}”.`);
    }
    const tag = (name) =>
      h(
        "span",
        { class: "name" },
        name,
        !isFixedName(name) &&
          button("×", () => removeName(model, name), { "aria-label": `Remove the name ${name}` }),
      );
    return h(
      "form",
      { class: "actions names", onsubmit },
      model.names.map(tag),
      input,
      h("button", {}, "Add name"),
    );
  }

  function buttons(model) {
    const saving = (text, format) => button(text, () => run("Downloading", () => download(model, format)));
    return h(
      "div",
      { class: "actions" },
      !isDefault(model) &&
        hasLabel(model) &&
        button("Promote to default", () => promote(model), { class: "primary" }),
      h("a", { class: "button", href: `#try/${model.id}` }, "Try it"),
      saving("Download", "npz"),
      saving("ONNX", "onnx"),
      !model.names.some(isFixedName) && button("Delete", () => remove(model)),
    );
  }

  return {
    outcome: outcome.element,
    importButton: fileButton("Import a model", importFile, ".npz"),
    backTo: (model) => model && button(`Make ${modelName(model)} the default again`, () => promote(model)),
    on: (model, suggestedName) => ({ buttons: buttons(model), names: names(model, suggestedName) }),
  };
}
