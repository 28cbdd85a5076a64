// log Z: the partition function of a weight matrix, or of a stored model.

import { listAll, multipart, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { modelName, usualModel } from "../core/records.js";
import { abandonJob, followJob, resultOf } from "../core/jobs.js";
import { recall, recallFile, remember, rememberFile } from "../core/memory.js";
import { bodySchema } from "../core/schema.js";
import { button, dropZone, heading, panel, picker } from "../parts/controls.js";
import { disclosure, fields } from "../parts/fields.js";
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

/** Asks for log Z in place of whatever was asked before, whose job would only block the worker. */
async function submit(subject, path, body) {
  const asked = (latestAsked = {});
  const previous = recall("log-z.last")?.job;
  remember("log-z.last", null);
  if (previous) await abandonJob(previous);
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
  let file = await recallFile("matrix");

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

  function compute(subject, path, body) {
    place.load(async (runSignal, showMeanwhile) => {
      const last = await submit(subject, path, body).catch(method.pointOut).catch(reading.pointOut);
      return show(last, runSignal, showMeanwhile);
    }, "Working it out");
    place.reveal();
  }

  const ofFile = () =>
    compute(file.name, "v1/log-z", multipart({ file, ...method.values(), ...reading.values() }));

  function choose(chosen) {
    // What settled the last file would silently misread this one.
    if (file) reading.reset();
    rememberFile("matrix", (file = chosen));
    again.disabled = false;
    ofFile();
  }

  function ofModel() {
    const model = models.find(({ id }) => id === chooser.control.value);
    compute(`${modelName(model)}, first RBM`, `v1/models/${model.id}/log-z`, method.values());
  }

  const again = button("Work it out again", ofFile, { disabled: !file });
  const names = models.map((model) => [model.id, modelName(model)]);
  const chooser = picker("Model", names, recall("log-z.model", usualModel(models)?.id), (id) =>
    remember("log-z.model", id),
  );
  const last = recall("log-z.last");
  if (last) place.load(show.bind(null, last));
  else place.show(empty("No matrix yet", "Its log Z will appear here, with the interval."));

  const matrixPanel = panel(
    "Of a matrix",
    dropZone(ADVICE, "Choose a matrix", choose),
    button("Use an example", () => choose(exampleFile())),
    disclosure("How to read this file", "log-z.reading", reading.element),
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
