// The training form. Its presets and options are those of the API's schema.

import { call, listAll } from "../core/api.js";
import { fill, h, prose } from "../core/dom.js";
import { pause, unfinishedJobs } from "../core/jobs.js";
import { recall, remember } from "../core/memory.js";
import { mayPass } from "../core/problems.js";
import { datasetName, isFields } from "../core/records.js";
import { bodySchema } from "../core/schema.js";
import { actionForm, disclosure, panel, segments } from "../parts/controls.js";
import { fields } from "../parts/fields.js";
import { defaultWarning, mayTakeName } from "../parts/names.js";
import { slot } from "../parts/slot.js";

// Longer than any double click.
const STARTED_MS = 1200;
const FIELDS_ADVICE =
  "Keyed fields teach a digit model to read whole numbers like them. It starts from the shipped model unless " +
  "you set “Start from”, and the Reader options say how long it learns.";

/** Whether a model of this data set may have the name when its run ends. */
async function mayName(name, dataset) {
  const [models, jobs] = await Promise.all([listAll("v1/models"), unfinishedJobs()]);
  const holder = models.find((model) => model.names.includes(name));
  const warning = name === "default" && !isFields(dataset) && defaultWarning(holder, dataset);
  if (warning) return confirm(warning);
  const isPromised = jobs.some((job) => job.request.name === name);
  return mayTakeName(name, isPromised ? "a run that has not ended yet" : holder && "another model");
}

/**
 * The job, or null if the user thought better of it. A request that got no answer may still have started its
 * job, so it is repeated under the same key, which gives that job and not a second one.
 */
async function submit(body, dataset) {
  let { text, key } = recall("train.unanswered", {});
  if (text !== JSON.stringify(body)) {
    if (body.name && !(await mayName(body.name, dataset))) return null;
    key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    remember("train.unanswered", { text: JSON.stringify(body), key });
  }
  const job = await call("v1/jobs", { body, headers: { "Idempotency-Key": key } }).catch((error) => {
    if (!mayPass(error)) remember("train.unanswered", null);
    throw error;
  });
  remember("train.unanswered", null);
  return job;
}

export async function recipe(data, onStart, signal) {
  const schema = await bodySchema("/v1/jobs", "application/json", signal);
  const presets = schema.properties.preset;
  const part = (blank, keep) => fields(schema, { path: "train", blank, keep });
  const naming = part("optional", (name) => name === "name");
  const options = part("as the preset", (name) => !["dataset", "preset", "name"].includes(name));
  const caption = h("span", { "aria-live": "polite" }, "Start training");

  async function start() {
    const asked = { ...naming.values(), ...options.values() };
    const datasets = await data.value();
    if (!datasets) return null;
    const dataset = datasets.length > 1 ? datasets.map(datasetName) : datasetName(datasets[0]);
    const preset = isFields(datasets[0]) ? undefined : (recall("train.preset") ?? undefined);
    return submit({ dataset, preset, ...asked }, datasets[0])
      .catch(naming.pointOut)
      .catch(options.pointOut);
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

  const presetBar = segments(
    "Preset",
    presets.enum.map((name) => [name, name]),
    recall("train.preset", presets.default),
    (name) => remember("train.preset", name),
  );
  const advice = h("p", { class: "hint" });
  data.follow((dataset) => {
    presetBar.hidden = isFields(dataset);
    fill(advice, prose(isFields(dataset) ? FIELDS_ADVICE : presets.description));
  });
  const form = actionForm(
    { outcome: slot(signal), waiting: "Starting", send },
    presetBar,
    advice,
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
    options.listing,
  );
  form.id = "recipe";
  // The button stands outside the form, so that it can stay in view all the way down the column.
  return [
    panel("Recipe", form),
    h("button", { class: "primary start", form: form.id }, caption, data.summary),
  ];
}
