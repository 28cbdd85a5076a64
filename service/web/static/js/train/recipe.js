// The training form. Its presets and options are those of the API's schema.

import { call } from "../core/api.js";
import { fill, h, prose } from "../core/dom.js";
import { recall, remember } from "../core/memory.js";
import { bodySchema } from "../core/schema.js";
import { actionForm, button, panel, segments } from "../parts/controls.js";
import { disclosure, fields } from "../parts/fields.js";
import { slot } from "../parts/slot.js";

export async function recipe(chosenData, onStart, signal) {
  const schema = await bodySchema("/v1/jobs", "application/json", signal);
  const presets = schema.properties.preset;
  const part = (blank, keep) => fields(schema, { path: "train", blank, keep });
  const naming = part("optional", (name) => name === "name");
  const options = part("as the preset", (name) => !["dataset", "preset", "name"].includes(name));
  const overrides = h("div", { class: "overrides" });

  function reset() {
    options.reset();
    showOverrides();
  }

  // Options that are folded away still count, so they are listed where they cannot be missed.
  function showOverrides() {
    const values = options.values();
    const listing = h("code", {}, JSON.stringify(values, null, 1));
    fill(overrides, Object.keys(values).length > 0 && [listing, button("Reset", reset)]);
  }

  async function send() {
    const preset = recall("train.preset") ?? undefined;
    onStart(
      await call("v1/jobs", {
        body: { dataset: chosenData(), preset, ...naming.values(), ...options.values() },
      }),
    );
  }

  options.element.addEventListener("input", showOverrides);
  showOverrides();
  const form = actionForm(
    { outcome: slot(signal), waiting: "Starting", send },
    segments(
      "Preset",
      presets.enum.map((name) => [name, name]),
      recall("train.preset", presets.default),
      (name) => remember("train.preset", name),
    ),
    h("p", { class: "hint" }, prose(presets.description)),
    naming.element,
    disclosure(
      "Change any option",
      "train.options",
      h(
        "p",
        { class: "hint" },
        "A blank keeps the preset's choice. Write a list as ",
        h("code", {}, "500, 500"),
        ".",
      ),
      options.element,
    ),
    overrides,
  );
  form.id = "recipe";
  // The button stands outside the form, so that it can stay in view all the way down the column.
  return [panel("Recipe", form), h("button", { class: "primary start", form: form.id }, "Start training")];
}
