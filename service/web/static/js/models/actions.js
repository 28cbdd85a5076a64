// What can be done to the registry: name, promote, download, delete and import.

import { call, multipart, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { canTry, isDefault, isFixedName, modelName, takes } from "../core/records.js";
import { button, fileButton, mayTakeName } from "../parts/controls.js";
import { done, slot } from "../parts/slot.js";

const DOWNLOAD_START_MS = 60_000;

async function download(model, format) {
  const file = await (await request(`v1/models/${model.id}/model.${format}`)).blob();
  const name = model.names.find((each) => !isFixedName(each)) ?? model.id;
  const link = h("a", { href: URL.createObjectURL(file), download: `${name}.${format}` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), DOWNLOAD_START_MS);
}

/** The name that a file was downloaded under, without the count that a browser adds to a second copy. */
function nameIn(file) {
  const name = file.name.replace(/( ?\(\d+\))?\.npz$/, "");
  return isFixedName(name) || /^model_[\da-f]{16}$/.test(name) ? "" : name;
}

/** Whether programs that call `current` could call `model` instead, or the user does not mind. */
function mayReplace(current, model) {
  const inputs = ({ width, image_shape: shape, columns }) =>
    String([width, shape, columns?.map(({ name }) => name)]);
  return (
    inputs(current) === inputs(model) ||
    confirm(
      `The default model takes ${takes(current)}, but this one takes other input: ${takes(model)}. ` +
        "Programs that use the default will stop working. Promote it anyway?",
    )
  );
}

/** `models()` are those listed. `refresh(id, suggestedName)` lists them again, and shows that one. */
export function registryActions(models, refresh, signal) {
  const outcome = slot(signal);
  const run = (waiting, action) => outcome.load(action, waiting).then(outcome.reveal);
  const alias = (name, options) => request(`v1/aliases/${encodeURIComponent(name)}`, options);

  const giveName = (model, name, news) =>
    run("Naming", async () => {
      await alias(name, { method: "PUT", body: { model: model.id } });
      await refresh(model.id);
      return done(news);
    });

  const promote = (model) =>
    mayReplace(models().find(isDefault), model) &&
    giveName(model, "default", `The default model is now ${modelName(model)}.`);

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
        model.classes.length > 0 &&
        button("Promote to default", () => promote(model), { class: "primary" }),
      canTry(model) && h("a", { class: "button", href: `#try/${model.id}` }, "Try it"),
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
