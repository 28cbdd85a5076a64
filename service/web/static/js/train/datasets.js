// Chooses the data to train on, and shows what is in it.

import { listAll } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { count } from "../core/format.js";
import { BUNDLED_DATASET, datasetName } from "../core/records.js";
import { recall, remember } from "../core/memory.js";
import { facts, picker } from "../parts/controls.js";
import { disclosure } from "../parts/fields.js";
import { picture } from "../parts/picture.js";
import { uploadForm } from "./upload.js";

function howItWasRead(reading) {
  const { format, compression, label_column: labels, pixel_range: range, notes = [] } = reading;
  const findings = [
    `Read as ${format}${compression ? `, from ${compression}` : ""}.`,
    labels ? `Labels: ${labels}.` : "No labels.",
    range && `Paper is ${range[0]} and ink is ${range[1]}.`,
    `Cases are in ${reading.orientation}.`,
    reading.pixel_order && `Pixels are ${reading.pixel_order.replace("_", "-")}.`,
  ];
  return [...findings, ...notes].filter(Boolean).join(" ");
}

function description(dataset, signal) {
  const splits = Object.entries(dataset.counts).map(([split, cases]) => [split, cases ? count(cases) : null]);
  const size = dataset.image_shape?.join(" × ") ?? count(dataset.width);
  return [
    picture(`v1/datasets/${dataset.id}/preview.png`, `Cases from ${datasetName(dataset)}`, signal),
    facts([...splits, ["classes", count(dataset.classes.length)], ["size", size]]),
    h("p", { class: "hint" }, dataset.reading ? howItWasRead(dataset.reading) : dataset.credit),
  ];
}

export async function datasetChooser(signal) {
  let datasets = await listAll("v1/datasets", signal);
  let chosen;
  const [choice, details, pool] = [
    h("div"),
    h("div", { class: "stack digits" }),
    h("div", { class: "actions" }),
  ];
  const pooled = () => [...pool.querySelectorAll(":checked")].map((box) => box.value);

  function poolBox(dataset) {
    const value = datasetName(dataset);
    const onchange = () => remember("train.pool", pooled());
    const checked = recall("train.pool", []).includes(value);
    return h("label", { class: "check" }, h("input", { type: "checkbox", value, checked, onchange }), value);
  }

  function choose(id) {
    const find = (wanted) => datasets.find((dataset) => dataset.id === wanted);
    chosen = find(id) ?? find(BUNDLED_DATASET);
    remember("train.dataset", chosen.id);
    const others = datasets.filter((dataset) => dataset !== chosen && dataset.width === chosen.width);
    fill(details, description(chosen, signal));
    fill(
      pool,
      others.length ? others.map(poolBox) : h("p", { class: "hint" }, "No other data set has this width."),
    );
  }

  function list(id) {
    choose(id);
    fill(
      choice,
      picker(
        "Data set",
        datasets.map((dataset) => [dataset.id, datasetName(dataset)]),
        chosen.id,
        choose,
      ),
    );
  }

  async function onUpload(dataset) {
    datasets = await listAll("v1/datasets", signal);
    remember("train.pool", []);
    list(dataset.id);
  }

  list(recall("train.dataset"));
  return {
    element: [
      choice,
      details,
      h(
        "div",
        {},
        disclosure("Upload your own", "upload", await uploadForm(onUpload, signal)),
        disclosure("Pool with others", "train.pool", pool),
      ),
    ],
    value: () => (pooled().length ? [datasetName(chosen), ...pooled()] : datasetName(chosen)),
  };
}
