// Chooses the data to train on, and shows what is in it.

import { listAll, request } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { count } from "../core/format.js";
import { BUNDLED_DATASET, columnsOf, datasetName } from "../core/records.js";
import { recall, remember } from "../core/memory.js";
import { button, facts, picker } from "../parts/controls.js";
import { disclosure } from "../parts/fields.js";
import { picture } from "../parts/picture.js";
import { slot } from "../parts/slot.js";
import { uploadForm } from "./upload.js";

const MOST_COLUMNS = 20;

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

function columnNames(columns) {
  const names = columns.slice(0, MOST_COLUMNS).map(({ name }) => name);
  return `Columns: ${names.join(", ")}${columns.length > MOST_COLUMNS ? ", …" : "."}`;
}

function description(dataset, signal) {
  const splits = Object.entries(dataset.counts).map(([split, cases]) => [split, cases ? count(cases) : null]);
  const gaps = Object.values(dataset.gaps ?? {}).reduce((total, cells) => total + cells, 0);
  return [
    dataset.image_shape
      ? picture(`v1/datasets/${dataset.id}/preview.png`, `Cases from ${datasetName(dataset)}`, signal)
      : h("p", {}, columnNames(columnsOf(dataset))),
    facts([
      ...splits,
      ["classes", count(dataset.classes.length)],
      dataset.image_shape ? ["size", dataset.image_shape.join(" × ")] : ["columns", count(dataset.width)],
      ["gaps", gaps ? count(gaps) : null],
    ]),
    h("p", { class: "hint" }, dataset.reading ? howItWasRead(dataset.reading) : dataset.credit),
  ];
}

export async function datasetChooser(signal) {
  let datasets = await listAll("v1/datasets", { signal });
  let chosen;
  const [choice, details] = [h("div", { class: "spread" }), h("div", { class: "stack digits" })];
  const [pool, summary, outcome] = [h("div", { class: "actions" }), h("small"), slot(signal)];
  const uploader = await uploadForm({ onChoose: summarise, onUpload: ({ id }) => refresh(id) }, signal);
  const pooled = () => [...pool.querySelectorAll(":checked")].map((box) => box.value);
  const names = () => [datasetName(chosen), ...pooled()];

  // A file or a pool that is folded away still counts, so the Start button says what it will use.
  function summarise() {
    fill(summary, `on ${uploader.waiting()?.name ?? names().join(" + ")}`);
  }

  function poolBox(dataset) {
    const value = datasetName(dataset);
    const checked = recall("train.pool", []).includes(value);
    function onchange() {
      remember("train.pool", pooled());
      summarise();
    }
    return h("label", { class: "check" }, h("input", { type: "checkbox", value, checked, onchange }), value);
  }

  function remove() {
    if (!confirm(`Delete ${datasetName(chosen)} for good? Models trained on it stay.`)) return;
    outcome.load(async () => {
      await request(`v1/datasets/${chosen.id}`, { method: "DELETE" });
      await refresh();
    }, "Deleting");
  }

  function choose(id) {
    const find = (wanted) => datasets.find((dataset) => dataset.id === wanted);
    chosen = find(id) ?? find(BUNDLED_DATASET);
    if (chosen.id !== recall("train.dataset")) remember("train.pool", []);
    remember("train.dataset", chosen.id);
    const others = datasets.filter((dataset) => dataset !== chosen && dataset.width === chosen.width);
    fill(details, description(chosen, signal));
    fill(
      pool,
      others.length ? others.map(poolBox) : h("p", { class: "hint" }, "No other data set is like it."),
    );
    removal.hidden = !chosen.reading;
    summarise();
  }

  function list(id) {
    choose(id);
    const options = datasets.map((dataset) => [dataset.id, datasetName(dataset)]);
    function onChoose(picked) {
      uploader.forget();
      choose(picked);
    }
    fill(choice, picker("Data set", options, chosen.id, onChoose), removal);
  }

  async function refresh(id) {
    datasets = await listAll("v1/datasets", { signal });
    list(id);
  }

  const removal = button("Delete", remove, { "aria-label": "Delete this data set" });
  list(recall("train.dataset"));
  const folds = [
    disclosure("Upload your own", "upload", uploader.element),
    disclosure("Pool with others", "train.pool", pool),
  ];
  return {
    element: [choice, outcome.element, details, h("div", {}, folds)],
    summary,
    all: () => datasets,
    /** The request's `dataset`, once any waiting file is uploaded; or null if the user thought better of it. */
    async value() {
      if (uploader.waiting() && !(await uploader.upload())) return null;
      return pooled().length ? names() : datasetName(chosen);
    },
  };
}
