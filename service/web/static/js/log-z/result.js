// A value of log Z, with its interval and how far to trust it.

import { h, prose } from "../core/dom.js";
import { brief } from "../core/format.js";
import { facts, notes } from "../parts/controls.js";

const METHODS = { exact: "Summed over every state", ais: "Annealed importance sampling" };

function intervalFigure(value, [low, high], show) {
  return h(
    "figure",
    { class: "interval", "--share": (value - low) / (high - low) },
    h("div", { class: "span" }),
    h(
      "figcaption",
      {},
      h("b", {}, show(low)),
      h("span", {}, "the true value should lie in here"),
      h("b", {}, show(high)),
    ),
  );
}

export function logZResult(subject, result) {
  const { log_z: value, interval, method, reliable, doubts, reading, effective_sample_size: chains } = result;
  const show = (number) => number.toFixed(method === "exact" ? 6 : 3);
  const isRange = interval[1] > interval[0];
  const standing = method === "exact" ? "Exact" : reliable ? "Checks agree" : "Unreliable";
  return h(
    "section",
    { class: "panel stack", role: "status" },
    h(
      "header",
      { class: "spread" },
      h("h2", {}, subject),
      h("span", { class: reliable ? "badge good" : "badge doubt" }, standing),
    ),
    h("p", { class: "value" }, h("span", {}, "log ", h("i", {}, "Z"), " ="), h("output", {}, show(value))),
    isRange && intervalFigure(value, interval, show),
    doubts.map((doubt) => h("p", { class: "notice" }, prose(doubt))),
    notes(reading?.notes),
    facts([
      ["matrix read", reading?.shape.join(" × ")],
      ["method", METHODS[method]],
      ["interval", isRange ? `${brief(interval[1] - interval[0])} nats wide` : "this value alone"],
      ["effective chains", chains == null ? null : brief(chains)],
    ]),
  );
}
