// What a data set holds and how its file was read, with what is likeliest to be wrong first.

import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { columnsOf, datasetName, isFields } from "../core/records.js";
import { facts, notes, picker } from "../parts/controls.js";
import { picture } from "../parts/picture.js";
import { table } from "../parts/table.js";

const MOST_COLUMNS = 1000;
const KINDS = {
  real: "number",
  categorical: "category",
  binary: "binary",
  label: "label",
  left_out: "left out",
};
// These are the likeliest to be wrong, so they are listed first.
const RANKS = { label: 0, left_out: 1 };
const LABEL_KINDS = [
  ["class", "classes"],
  ["number", "a number to predict"],
];

/** A data set that an earlier release stored has no record of its file's columns, but knows its inputs. */
function columnsRead(dataset) {
  if (dataset.reading?.columns?.length) return dataset.reading.columns;
  const described = ({ name, kind, values }) => ({
    name,
    kind,
    gaps: dataset.gaps[name],
    examples: values.slice(0, 3),
  });
  return columnsOf(dataset).slice(0, MOST_COLUMNS).map(described);
}

function labelPickers({ reading, classes }, reread) {
  const numbers = reading.columns.filter(({ kind }) => kind === "label").map(({ number }) => number);
  // A run of one-hot columns is written 5-7.
  const current = [...new Set([numbers[0], numbers.at(-1)])].join("-");
  const options = [
    ["none", "no label"],
    ...(numbers.length > 1 ? [[current, reading.label_column]] : []),
    ...reading.columns.map(({ number, name }) => [String(number), name]),
  ];
  const isNumeric = reading.label_kind === "number" || typeof classes[0] === "number";
  return [
    picker("Label", options, current, (number) => reread({ label_column: number, label_kind: "" })),
    isNumeric && picker("It holds", LABEL_KINDS, reading.label_kind, (kind) => reread({ label_kind: kind })),
  ];
}

function label(dataset, reread) {
  const { label_column: source, columns } = dataset.reading;
  if (reread && columns?.length) return labelPickers(dataset, reread);
  return h("p", {}, source ? ["Labels: ", h("b", {}, source), "."] : "No labels.");
}

function columnsTable(dataset) {
  const row = ({ name, kind, gaps, examples, remark }) => [
    [h("b", {}, name), h("small", {}, examples.join(" · "))],
    [KINDS[kind], h("small", {}, remark)],
    gaps ? count(gaps) : "–",
  ];
  const rank = ({ kind }) => RANKS[kind] ?? 2;
  const sorted = columnsRead(dataset).toSorted((a, b) => rank(a) - rank(b));
  return table("Columns", "columns-read", ["Column", "Read as", "Gaps"], sorted.map(row));
}

function layout({ format, compression, pixel_range: range, orientation, pixel_order: order }) {
  const findings = [
    `Read as ${format}${compression ? `, from ${compression}` : ""}.`,
    range && `Paper is ${range[0]} and ink is ${range[1]}.`,
    `Cases are in ${orientation}.`,
    order && `Pixels are ${order.replace("_", "-")}.`,
  ];
  return findings.filter(Boolean).join(" ");
}

/** `reread(options)` reads the file again with those options. It is null if the file is not at hand. */
export function description(dataset, reread, signal) {
  const { reading, classes, image_shape: shape } = dataset;
  const splits = Object.entries(dataset.counts).map(([split, cases]) => [split, cases ? count(cases) : null]);
  const preview = () =>
    picture(`v1/datasets/${dataset.id}/preview.png`, `Cases from ${datasetName(dataset)}`, signal);
  if (isFields(dataset))
    return [preview(), facts([...splits, ["read as", "keyed fields"]]), notes(reading.notes)];
  return [
    shape && preview(),
    facts([
      ...splits,
      ["classes", classes.length ? count(classes.length) : null],
      shape ? ["size", shape.join(" × ")] : ["inputs", count(dataset.width)],
    ]),
    reading && label(dataset, reread),
    notes(reading?.notes),
    !shape && columnsTable(dataset),
    h("p", { class: "hint" }, reading ? layout(reading) : dataset.credit),
  ];
}
