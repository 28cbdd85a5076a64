// One training run, live: its progress, curves and weights, and then its result.

import { call } from "../core/api.js";
import { fill, h, prose } from "../core/dom.js";
import { duration } from "../core/format.js";
import { forPeople } from "../core/problems.js";
import { trainedOn } from "../core/records.js";
import { followJob, isFinished, pause } from "../core/jobs.js";
import { missingLikelihood } from "../models/measuring.js";
import { fetchPicture, picture } from "../parts/picture.js";
import { jobProgress } from "../parts/progress.js";
import { curves, scores } from "../parts/results.js";
import { failure } from "../parts/slot.js";

const REDRAW_MS = 500;
const WEIGHTS = "The first layer's weights, a tile for each hidden unit";

export const runTitle = ({ request }, datasets) =>
  `${request.name ?? request.preset ?? "reader"} on ${trainedOn(request, datasets)}`;
export const statusBadge = (job) => h("span", { class: `badge ${job.status}` }, job.status);

async function modelOf({ result }, signal) {
  if (!result) return null;
  return call(`v1/models/${result.model}`, { signal }).catch((error) => {
    if (error.status !== 404) throw error;
  });
}

function ending({ status, result, error }, model, signal) {
  if (status === "cancelled") return h("p", { class: "notice" }, "Cancelled. No model was stored.");
  if (status === "failed") return h("p", { class: "notice error", role: "alert" }, prose(forPeople(error)));
  return [
    scores(result.metrics),
    model && missingLikelihood(model, signal),
    h(
      "div",
      { class: "actions" },
      model && h("a", { class: "button primary", href: `#try/${model.id}` }, "Try it"),
      model
        ? h("a", { class: "button", href: `#models/${model.id}` }, "Inspect it")
        : "The model has since been deleted.",
      h("span", { class: "hint" }, `Trained in ${duration(result.seconds)}`),
    ),
  ];
}

export async function monitor(id, { datasets, onStatus, retry }, signal) {
  let job = await call(`v1/jobs/${id}`, { signal });
  const epochs = [];
  const progress = jobProgress(id, signal);
  const badge = h("span", { role: "status" }, statusBadge(job));
  const state = h("div", { class: "stack", tabindex: -1 }, !isFinished(job) && progress.element);
  const charts = h("div");
  const weights = h("figure", { class: "weights" });
  const showWeights = (plate) => fill(weights, plate, h("figcaption", { class: "hint" }, WEIGHTS));

  async function keepDrawing() {
    const background = { signal, isBackground: true };
    for (; !isFinished(job) && !signal.aborted; await pause(REDRAW_MS)) {
      fill(charts, curves(epochs));
      // A frame that fails is skipped: the event stream reports any lasting trouble.
      const plate = await fetchPicture(`v1/jobs/${id}/weights.png`, WEIGHTS, background).catch(() => null);
      if (plate && !isFinished(job) && !weights.querySelector(":focus-visible, :active")) showWeights(plate);
    }
  }

  function status(news) {
    job = news;
    progress.handlers.status(job);
    fill(badge, statusBadge(job));
    onStatus(job);
  }

  async function finish() {
    const model = await modelOf(job, signal);
    // Cancel is about to go, and would take the focus with it.
    if (state.contains(document.activeElement)) state.focus();
    fill(state, ending(job, model, signal));
    fill(charts, curves(epochs));
    if (model) showWeights(picture(`v1/models/${model.id}/weights.png`, WEIGHTS, signal));
  }

  followJob(id, signal, { ...progress.handlers, status, epoch: (record) => epochs.push(record) })
    .then(finish)
    .catch((error) => fill(state, failure(error, retry)));
  keepDrawing();
  return h(
    "section",
    { class: "panel stack monitor" },
    h("header", { class: "spread" }, h("h2", {}, runTitle(job, datasets)), badge),
    state,
    h("div", { class: "live" }, charts, weights),
  );
}
