// Train: choose data and a recipe, and watch the run.

import { call } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { moment } from "../core/format.js";
import { isFinished, pause } from "../core/jobs.js";
import { heading, panel } from "../parts/controls.js";
import { empty, slot } from "../parts/slot.js";
import { datasetChooser } from "./datasets.js";
import { monitor, runTitle, statusBadge } from "./monitor.js";
import { recipe } from "./recipe.js";

const RECENT_RUNS = 8;
const POLL_MS = 2000;
const LEAD = "Runs go on in the background, so you can reload or leave and lose nothing.";

export async function trainView(signal) {
  const recentRuns = async () => (await call(`v1/jobs?kind=training&limit=${RECENT_RUNS}`, { signal })).items;
  let runs = await recentRuns();
  let shownId = null;
  const [place, history] = [slot(signal), h("div")];

  function listRuns() {
    const row = (job) =>
      h(
        "li",
        {},
        h("a", { href: `#train/${job.id}`, "aria-current": job.id === shownId && "true" }, runTitle(job)),
        h("time", { class: "hint" }, moment(job.created_at)),
        statusBadge(job),
      );
    fill(history, runs.length > 1 && panel("Recent runs", h("ul", { class: "runs" }, runs.map(row))));
  }

  function onStatus(job) {
    if (!runs.some((run) => run.id === job.id && run.status !== job.status)) return;
    runs = runs.map((run) => (run.id === job.id ? job : run));
    listRuns();
  }

  /** The run on show reports for itself, but others may be queued or running behind it. */
  async function watchOthers() {
    for (; !signal.aborted; await pause(POLL_MS)) {
      if (runs.every((run) => run.id === shownId || isFinished(run))) continue;
      for (const job of await recentRuns().catch(() => [])) onStatus(job);
    }
  }

  function onStart(job) {
    runs = [job, ...runs].slice(0, RECENT_RUNS);
    location.hash = `train/${job.id}`;
  }

  function select(asked) {
    const id = (shownId = asked ?? runs[0]?.id);
    listRuns();
    if (!id)
      return place.show(
        empty("Nothing trained yet", "Start a run, and its curves and weights will grow here."),
      );
    place.load((runSignal) => monitor(id, onStatus, runSignal)).then(() => asked && place.reveal());
  }

  const data = await datasetChooser(signal);
  watchOthers();
  const element = [
    heading(["Train a ", h("em", {}, "model"), "."], LEAD),
    h(
      "div",
      { class: "columns" },
      h("div", { class: "stack" }, panel("Data", data.element), await recipe(data.value, onStart, signal)),
      h("div", { class: "stack" }, place.element, history),
    ),
  ];
  return { element, select };
}
