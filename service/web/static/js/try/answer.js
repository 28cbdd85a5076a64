// A model's answer, and how sure it is.
//
// A reading is null before there is input. Otherwise it `isPending`; or has a `refusal`, as [title, advice]; or
// has a `label`. A class comes with its `confidence` and `probabilities`, a written number with its `confidence`
// and `digits`, and a predicted number with its `interval`.

import { fill, h } from "../core/dom.js";
import { percent, rounded } from "../core/format.js";
import { hasLabel } from "../core/records.js";
import { loading } from "../parts/slot.js";

const MOST_BARS = 12;

/** One case of a reply from `predict`. */
export function predicted({ labels, confidence, probabilities, values, intervals, unfamiliar }, at = 0) {
  const found = values
    ? { label: rounded(values[at]), interval: intervals[at].map((end) => rounded(end)).join(" to ") }
    : { label: labels[at], confidence: confidence[at], probabilities: probabilities[at] };
  return { ...found, unfamiliar: unfamiliar[at] };
}

/** The probability that a reply from `inpaint` gives to a category in one row's gap, if it gives any. */
export const chanceOf = (reply, at, name, category) => reply.probabilities?.[at]?.[name]?.[category];

const hint = (text) => text && h("p", { class: "hint" }, text);

function verdict(reading, waiting) {
  if (!reading) return [h("output", { class: "label blank" }, "?"), hint(waiting)];
  if (reading.isPending) return loading("Reading");
  if (reading.refusal)
    return [h("output", { class: "label refusal" }, reading.refusal[0]), hint(reading.refusal[1])];
  if (reading.label == null) return null;
  const label = String(reading.label);
  return [
    h("output", { class: "label", "--letters": label.length }, label),
    reading.interval
      ? h("p", { class: "confidence" }, "90% likely to be ", h("b", {}, reading.interval))
      : h("p", { class: "confidence" }, h("b", {}, percent(reading.confidence)), " sure"),
    reading.unfamiliar && h("p", { class: "badge doubt" }, "Unfamiliar"),
    hint(reading.unfamiliar ? "Unlike the training data, so doubt this answer." : reading.note),
  ];
}

function bars(classes, reading) {
  if (reading?.digits) return reading.digits.map(({ label, confidence }) => bar(label, confidence, true));
  const rows = classes.map((label, index) => ({ label, share: reading?.probabilities?.[index] }));
  if (rows.length > MOST_BARS) rows.sort((a, b) => b.share - a.share).length = MOST_BARS;
  return rows.map(({ label, share }) => bar(label, share, label === reading?.label));
}

function bar(label, share, isChosen) {
  return h(
    "li",
    { class: isChosen && "chosen" },
    h("span", { title: label }, String(label)),
    h("span", { class: "bar", "--share": share ?? 0 }),
    h("span", {}, percent(share)),
  );
}

/** `waiting` says what is wanted while there is no input. */
export function answerPanel(model, waiting) {
  const words = h("div", { class: "verdict", role: "status" });
  const list = h("ol", { class: "probabilities", "aria-label": "Probabilities" });
  const element = h("section", { class: "answer", "aria-label": "The answer" }, words, list);
  function show(reading) {
    element.hidden = !hasLabel(model) && !reading?.isPending && !reading?.refusal;
    fill(words, hint(model.label), verdict(reading, waiting));
    fill(list, bars(model.classes, reading));
  }
  return { element, show, showBusy: () => show({ isPending: true }) };
}
