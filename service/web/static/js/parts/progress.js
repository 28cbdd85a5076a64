// A job's progress bar, with its stage, the time left and a way to cancel.

import { fill, h } from "../core/dom.js";
import { duration, percent, stageName } from "../core/format.js";
import { cancelJob } from "../core/jobs.js";
import { button } from "./controls.js";
import { slot } from "./slot.js";

/** `handlers` are for `followJob`. */
export function jobProgress(id, signal) {
  const bar = h("progress", { "aria-label": "Progress" });
  const text = h("p");
  const outcome = slot(signal);
  const cancel = () => outcome.load(async () => void (await cancelJob(id)), "Cancelling");

  function progress({ stage, fraction, eta_seconds: eta }) {
    bar.value = fraction;
    fill(
      text,
      h("b", {}, percent(fraction, 0)),
      ` ${stageName(stage)}`,
      eta != null && ` · about ${duration(eta)} left`,
    );
  }

  return {
    element: h("div", { class: "job-progress" }, text, button("Cancel", cancel), bar, outcome.element),
    handlers: {
      progress,
      status: (job) =>
        job.status === "queued" ? fill(text, "Waiting for a worker") : progress(job.progress),
      interrupted: () => fill(text, "The connection was lost. Reconnecting…"),
    },
  };
}
