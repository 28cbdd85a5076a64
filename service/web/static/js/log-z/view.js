// log Z: the partition function of a weight matrix, or of a stored model.

import { call, listAll, multipart, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { moment } from "../core/format.js";
import { modelName, usualModel } from "../core/records.js";
import { abandonJob, followJob, isFinished, resultOf } from "../core/jobs.js";
import { recall, remember } from "../core/memory.js";
import { bodySchema } from "../core/schema.js";
import { button, disclosure, heading, panel, picker } from "../parts/controls.js";
import { fields } from "../parts/fields.js";
import { fileChoice } from "../parts/file-choice.js";
import { jobProgress } from "../parts/progress.js";
import { empty, slot } from "../parts/slot.js";
import { logZResult } from "./result.js";

const LEAD =
  "The number that turns an RBM's energies into probabilities: exact if a layer is small, and estimated if not.";
const ADVICE = "Drop a hidden × visible weight matrix: .npy, .npz, .mat, CSV or JSON.";

const METHOD_OPTIONS = ["method", "effort", "seed"];

let latestAsked = null;

function exampleFile() {
  const weight = (hidden, visible) => (Math.sin((hidden + 1) * (visible + 1)) / 2).toFixed(4);
  const row = (_, hidden) => Array.from({ length: 256 }, (_, visible) => weight(hidden, visible)).join(",");
  return new File([Array.from({ length: 12 }, row).join("\n")], "example-12x256.csv");
}

/** A tab that was closed forgets its job, but the service does not. */
async function latestJob(signal) {
  const [job] = (await call("v1/jobs?kind=log_z&limit=1", { signal })).items;
  if (!job || job.status === "cancelled") return null;
  return { subject: `Asked for on ${moment(job.created_at)}`, job: job.id, isInherited: true };
}

/** An unfinished job would block the worker. One that this tab did not start may be somebody else's. */
async function giveUp({ job: id, isInherited }) {
  if (isInherited) {
    const job = await call(`v1/jobs/${id}`).catch(() => null);
    if (!job || isFinished(job) || !confirm("The earlier log Z is still being worked out. Cancel it?"))
      return;
  }
  await abandonJob(id);
}

/** Asks for log Z in place of whatever was asked before. */
async function submit(subject, path, body) {
  const asked = (latestAsked = {});
  const previous = recall("log-z.last");
  remember("log-z.last", null);
  if (previous?.job) await giveUp(previous);
  // With no signal, since a job cannot be cancelled until its id has come.
  const reply = await request(path, { body });
  const content = await reply.json();
  const last = reply.status === 202 ? { subject, job: content.id } : { subject, result: content };
  if (asked === latestAsked) remember("log-z.last", last);
  else if (last.job) abandonJob(last.job);
  return last;
}

export async function logZView(signal) {
  const schema = await bodySchema("/v1/log-z", "multipart/form-data", signal);
  const models = await listAll("v1/models", { signal });
  const part = (keep) => fields(schema, { path: "log-z", blank: "automatic", keep });
  const method = part((name) => METHOD_OPTIONS.includes(name));
  const reading = part((name) => name !== "file" && !METHOD_OPTIONS.includes(name));
  const place = slot(signal);
  const choice = fileChoice({
    path: "log-z.file",
    advice: ADVICE,
    chooseText: "Choose a matrix",
    options: [reading],
    onChoose: ofFile,
  });

  /** `last` holds a subject, and either its result or the job that will give it. */
  async function show(last, runSignal, showMeanwhile) {
    if (last.result) return logZResult(last.subject, last.result);
    const progress = jobProgress(last.job, runSignal);
    showMeanwhile(panel(last.subject, progress.element));
    const job = await followJob(last.job, runSignal, progress.handlers);
    if (job.status === "succeeded") remember("log-z.last", { subject: last.subject, result: job.result });
    if (job.status === "cancelled") return empty("Cancelled", "Drop a matrix to start again.");
    return logZResult(last.subject, resultOf(job));
  }

  function compute(subject, path, makeBody) {
    place.load(async (runSignal, showMeanwhile) => {
      const last = await submit(subject, path, makeBody()).catch(method.pointOut).catch(choice.pointOut);
      return show(last, runSignal, showMeanwhile);
    }, "Working it out");
    place.reveal();
  }

  function ofFile() {
    again.disabled = false;
    compute(choice.file().name, "v1/log-z", () => multipart({ ...method.values(), ...choice.values() }));
  }

  function ofModel() {
    const model = models.find(({ id }) => id === chooser.control.value);
    compute(`${modelName(model)}, first RBM`, `v1/models/${model.id}/log-z`, method.values);
  }

  const again = button("Work it out again", ofFile, { disabled: !choice.file() });
  const names = models.map((model) => [model.id, modelName(model)]);
  const chooser = picker("Model", names, recall("log-z.model", usualModel(models)?.id), (id) =>
    remember("log-z.model", id),
  );
  const last = recall("log-z.last") ?? (await latestJob(signal));
  remember("log-z.last", last);
  if (last) place.load(show.bind(null, last));
  else place.show(empty("No matrix yet", "Its log Z will appear here, with the interval."));

  const matrixPanel = panel(
    "Of a matrix",
    choice.element,
    button("Use an example", () => choice.choose(exampleFile())),
    disclosure("How to read this file", "log-z.reading", reading.element),
    reading.listing,
    again,
  );
  const modelPanel =
    models.length > 0 &&
    panel("Of a model", h("div", { class: "spread" }, chooser, button("Work it out", ofModel)));
  return {
    element: [
      heading(["Find ", h("em", {}, "log Z"), "."], LEAD),
      h(
        "div",
        { class: "columns" },
        h("div", { class: "stack" }, matrixPanel, modelPanel, panel("Method", method.element)),
        place.element,
      ),
    ],
  };
}
