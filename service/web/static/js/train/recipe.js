// The training form. Its presets and options are those of the API's schema.

import { call, listAll } from "../core/api.js";
import { fill, h, prose } from "../core/dom.js";
import { pause, unfinishedJobs } from "../core/jobs.js";
import { recall, remember } from "../core/memory.js";
import { bodySchema } from "../core/schema.js";
import { actionForm, button, mayTakeName, panel, segments } from "../parts/controls.js";
import { disclosure, fields } from "../parts/fields.js";
import { slot } from "../parts/slot.js";

// Longer than any double click.
const STARTED_MS = 1200;

/** What has this name, or will have when it ends. */
async function holderOf(name) {
  const [models, jobs] = await Promise.all([listAll("v1/models"), unfinishedJobs()]);
  if (jobs.some((job) => job.request.name === name)) return "a run that has not ended yet";
  return models.some((model) => model.names.includes(name)) && "another model";
}

export async function recipe(data, onStart, signal) {
  const schema = await bodySchema("/v1/jobs", "application/json", signal);
  const presets = schema.properties.preset;
  const part = (blank, keep) => fields(schema, { path: "train", blank, keep });
  const naming = part("optional", (name) => name === "name");
  const options = part("as the preset", (name) => !["dataset", "preset", "name"].includes(name));
  const overrides = h("div", { class: "overrides" });
  const caption = h("span", { "aria-live": "polite" }, "Start training");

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

  async function start() {
    const { name } = naming.values();
    if (name && !mayTakeName(name, await holderOf(name))) return null;
    const [dataset, preset] = [await data.value(), recall("train.preset") ?? undefined];
    const body = { dataset, preset, name, ...options.values() };
    return dataset && call("v1/jobs", { body }).catch(naming.pointOut).catch(options.pointOut);
  }

  async function send(_, showMeanwhile) {
    fill(caption, "Starting…");
    try {
      const job = await start();
      if (!job) return;
      showMeanwhile(null);
      fill(caption, "Started ✓");
      onStart(job);
      await pause(STARTED_MS);
    } finally {
      fill(caption, "Start training");
    }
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
  return [
    panel("Recipe", form),
    h("button", { class: "primary start", form: form.id }, caption, data.summary),
  ];
}
