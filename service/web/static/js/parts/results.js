// What training gave: its curves, its errors and its warnings.

import { h, prose } from "../core/dom.js";
import { brief, nats, percent, sentence, stageName } from "../core/format.js";
import { forPeople } from "../core/problems.js";
import { chart } from "./chart.js";
import { facts } from "./controls.js";

const SPLITS = ["train", "validation", "test"];
const CHARTS = [
  ["Reconstruction error", brief, { reconstruction_squared: "" }],
  ["Log-likelihood", nats, { train_log_likelihood: "train", validation_log_likelihood: "validation" }],
  ["Classifier loss", brief, { train_loss: "train", validation_loss: "validation" }],
  ["Classifier error", percent, { train_error_rate: "train", validation_error_rate: "validation" }],
];

function seriesOf(epochs, measures) {
  const stages = [...Map.groupBy(epochs, (record) => record.stage)];
  return stages
    .flatMap(([stage, records]) =>
      Object.entries(measures).map(([measure, split]) => ({
        name: stage === "classifier" ? split : `${stageName(stage)} ${split}`.trim(),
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

function headline(
  split,
  { error_rate: errorRate, log_likelihood: likelihood, reconstruction_squared: squared },
) {
  if (errorRate != null) return [`${sentence(split)} error`, percent(errorRate, 2)];
  if (likelihood != null) return [`${sentence(split)} log-likelihood`, nats(likelihood)];
  return [`${sentence(split)} reconstruction`, squared == null ? null : brief(squared)];
}

export function scores(metrics) {
  return [
    facts(
      SPLITS.map((split) => headline(split, metrics[split] ?? {})),
      "scores",
    ),
    metrics.warnings?.map((warning) => h("p", { class: "notice" }, prose(forPeople(warning.message)))),
  ];
}
