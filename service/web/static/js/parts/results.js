// What training gave: its curves, its errors and its warnings.

import { h, prose } from "../core/dom.js";
import { brief, nats, percent, sentence, stageName } from "../core/format.js";
import { forPeople } from "../core/problems.js";
import { chart } from "./chart.js";
import { facts } from "./controls.js";

const SPLITS = ["train", "validation", "test"];
const onEachSplit = (measure) => ({ [`train_${measure}`]: "train", [`validation_${measure}`]: "validation" });
const CHARTS = [
  ["Reconstruction error", brief, { reconstruction_squared: "" }],
  ["Log-likelihood", nats, onEachSplit("log_likelihood")],
  ["Loss", brief, onEachSplit("loss")],
  ["Error", percent, onEachSplit("error_rate")],
  ["Mean error", brief, onEachSplit("mean_absolute_error")],
  ["Autoencoder's error", brief, onEachSplit("reconstruction_squared")],
];
/** Each measure's title and format. A model is judged by the first that it has. */
const MEASURES = {
  error_rate: ["error", (share) => percent(share, 2)],
  mean_absolute_error: ["mean error", brief],
  log_likelihood: ["log-likelihood", nats],
  reconstruction_squared: ["reconstruction", brief],
  balanced_error_rate: ["balanced error", percent],
  auc: ["AUC", brief],
  root_mean_squared_error: ["RMS error", brief],
  r_squared: ["R²", brief],
  interval_coverage: ["share inside the 90% interval", percent],
};

function seriesOf(epochs, measures) {
  const stages = [...Map.groupBy(epochs, (record) => record.stage)];
  return stages
    .flatMap(([stage, records]) =>
      Object.entries(measures).map(([measure, split]) => ({
        name: ["classifier", "reader"].includes(stage) ? split : `${stageName(stage)} ${split}`.trim(),
        points: records
          .filter((record) => record[measure] != null)
          .map((record) => [record.epoch, record[measure]]),
      })),
    )
    .filter(({ points }) => points.length);
}

export function curves(history) {
  // A search's many short trials would bury the run that it chose.
  const chosen = history.filter(({ stage }) => !String(stage).startsWith("search"));
  const epochs = chosen.length ? chosen : history;
  const charts = CHARTS.map(([title, format, measures]) => {
    const series = seriesOf(epochs, measures);
    return series.length > 0 && chart(title, series, format);
  });
  return h("div", { class: "curves" }, charts);
}

/** The scores that a split has, as [title, text], the chief one first. */
export const measuresIn = (found) =>
  Object.entries(MEASURES).flatMap(([name, [title, format]]) =>
    found?.[name] == null ? [] : [[title, format(found[name])]],
  );

function logZ({ log_z: value, interval: [low, high], reliable }) {
  const doubt = low === high ? "exact" : `${nats(low)} to ${nats(high)}${reliable ? "" : ", unreliable"}`;
  return ["log Z", [nats(value), h("small", {}, ` ${doubt}`)]];
}

/** What going on with a model did to its error on the new cases. */
function change({ error_rate_before: before, error_rate_after: after }) {
  return ["Error on the new cases", `${percent(before)} before, ${percent(after)} now`];
}

export function scores(metrics) {
  const splits = SPLITS.filter((split) => measuresIn(metrics[split]).length);
  const on = (split) =>
    measuresIn(metrics[split]).map(([title, text]) => [`${sentence(split)} ${title}`, text]);
  const headlines = splits.map((split) => on(split)[0]);
  return [
    facts(metrics.log_z ? [...headlines, logZ(metrics.log_z)] : headlines, "scores"),
    facts([...on(splits.at(-1)).slice(1), ...(metrics.change ? [change(metrics.change)] : [])]),
    metrics.warnings?.map((warning) => h("p", { class: "notice" }, prose(forPeople(warning.message)))),
  ];
}
