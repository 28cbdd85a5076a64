// Train: choose data and a recipe, and watch the run.

import { call } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { moment, sentence } from "../core/format.js";
import { abandonJob, isFinished, poll, unfinishedJobs } from "../core/jobs.js";
import { button, heading, panel } from "../parts/controls.js";
import { empty, slot } from "../parts/slot.js";
import { datasetChooser } from "./datasets.js";
import { monitor, runTitle, statusBadge } from "./monitor.js";
import { recipe } from "./recipe.js";

const RECENT_RUNS = 8;
const LEAD = "Runs go on in the background, so you can reload or leave and lose nothing.";

const isRun = (job) => job.kind === "training";

/** All that a new run would wait behind, and then the latest runs that have ended. */
async function jobsToList(options) {
  const unfinished = await unfinishedJobs(options);
  const limit = Math.min(unfinished.length + RECENT_RUNS, 500);
  const { items } = await call(`v1/jobs?kind=training&limit=${limit}`, options);
  const ended = items.filter(isFinished).slice(0, RECENT_RUNS);
  return [...unfinished.filter((job) => !ended.some(({ id }) => id === job.id)), ...ended];
}

export async function trainView(signal) {
  let jobs = await jobsToList({ signal });
  let shownId = null;
  const data = await datasetChooser(signal);
  const [place, history] = [slot(signal), h("div")];

  function row(job) {
    const link = { href: `#train/${job.id}`, "aria-current": job.id === shownId && "true" };
    const title = isRun(job)
      ? h("a", link, runTitle(job, data.all()))
      : h(
          "span",
          {},
          sentence(job.kind).replace("Log z", "log Z"),
          button("Cancel", () => abandonJob(job.id)),
        );
    return h("li", {}, title, h("time", { class: "hint" }, moment(job.created_at)), statusBadge(job));
  }

  function listJobs() {
    const hasOthers = jobs.some((job) => job.id !== shownId);
    fill(history, hasOthers && panel("Runs", h("ul", { class: "runs" }, jobs.map(row))));
  }

  /** Only a change is drawn, since drawing takes the focus from a link. */
  function update(news) {
    const outline = (list) => String(list.map(({ id, status }) => id + status));
    if (outline(news) === outline(jobs)) return;
    jobs = news;
    listJobs();
  }

  function onStart(job) {
    jobs = [...jobs.filter((each) => !isFinished(each)), job, ...jobs.filter(isFinished)];
    location.hash = `train/${job.id}`;
  }

  function select(asked) {
    const id = (shownId = asked ?? jobs.find(isRun)?.id);
    listJobs();
    if (!id)
      return place.show(
        empty("Nothing trained yet", "Start a run, and its curves and weights will grow here."),
      );
    const context = {
      datasets: data.all(),
      onStatus: (job) => update(jobs.map((each) => (each.id === id ? job : each))),
      retry: () => select(id),
    };
    place.load((runSignal) => monitor(id, context, runSignal)).then(() => asked && place.reveal());
  }

  poll(async (options) => update(await jobsToList(options)), signal);
  const element = [
    heading(["Train a ", h("em", {}, "model"), "."], LEAD),
    h(
      "div",
      { class: "columns" },
      h("div", { class: "stack" }, panel("Data", data.element), await recipe(data, onStart, signal)),
      h("div", { class: "stack" }, place.element, history),
    ),
  ];
  return { element, select };
}
