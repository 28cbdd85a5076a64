// The bench for a model of a table: a field for each column, the answer, and a guess at each blank.

import { fill, h } from "../core/dom.js";
import { percent, rounded } from "../core/format.js";
import { answer } from "../core/jobs.js";
import { recall, remember } from "../core/memory.js";
import { ApiError } from "../core/problems.js";
import { columnsOf, hasLabel, rowsIn } from "../core/records.js";
import { button, select } from "../parts/controls.js";
import { slot } from "../parts/slot.js";
import { answerPanel, chanceOf, predicted } from "./answer.js";
import { live } from "./live.js";
import { rowsFile } from "./rows-file.js";

const UNKNOWN = "unknown";

function cell({ name, values }) {
  const choices = [["", UNKNOWN], ...values.map((value, index) => [index, String(value)])];
  const input = values.length
    ? select(choices, "", { "aria-label": name })
    : h("input", { type: "number", step: "any", "aria-label": name });
  return {
    element: h("label", { class: "field" }, h("span", {}, name), input),
    get() {
      if (input.validity.badInput) throw new ApiError(`“${name}” takes a number, or nothing.`, 422);
      if (input.value === "") return null;
      return values.length ? values[input.value] : Number(input.value);
    },
    set(value) {
      input.value = value == null ? "" : values.length ? values.indexOf(value) : value;
    },
    suggest({ guess, chance } = {}) {
      const category = chance == null ? `${guess}?` : `${guess}? (${percent(chance, 0)})`;
      const text = guess == null ? UNKNOWN : values.length ? category : `about ${rounded(guess)}`;
      if (values.length) input.options[0].text = text;
      else input.placeholder = text;
    },
  };
}

export async function rowBench(model, signal) {
  const [route, memory] = [`v1/models/${model.id}`, `try.row.${model.id}`];
  const columns = columnsOf(model);
  const cells = columns.map(cell);
  const names = columns.map(({ name }) => name);
  const panel = answerPanel(model, "Waiting for a row");
  const outcome = slot(signal);
  const { element, problem, update, restart } = live(
    { ask: read, show, showBusy: () => show({ isPending: true }) },
    signal,
  );

  async function read(askSignal) {
    const values = cells.map((each) => each.get());
    remember(memory, values);
    if (values.every((value) => value === null)) return null;
    const body = { rows: [Object.fromEntries(names.map((name, index) => [name, values[index]]))] };
    const [prediction, filled] = await Promise.all([
      hasLabel(model) && answer(`${route}/predict`, body, askSignal),
      values.includes(null) && answer(`${route}/inpaint`, body, askSignal),
    ]);
    const [row] = filled ? rowsIn(filled, model) : [];
    const suggestion = (name) => ({ guess: row[name], chance: chanceOf(filled, 0, name, row[name]) });
    const guesses = names.map((name, index) => (values[index] === null ? suggestion(name) : undefined));
    return { ...(prediction && predicted(prediction)), guesses };
  }

  function show(reading) {
    panel.show(reading);
    cells.forEach((each, index) => each.suggest(reading?.guesses?.[index]));
  }

  function enter(values) {
    cells.forEach((each, index) => each.set(values[index]));
    restart();
  }

  const imagine = () =>
    outcome.load(async (sampleSignal) => {
      const seed = Math.floor(Math.random() * 2 ** 32);
      const [row] = rowsIn(await answer(`${route}/sample`, { count: 1, seed }, sampleSignal), model);
      enter(columns.map(({ name, values }) => (values.length ? row[name] : rounded(row[name], 6))));
    }, "Imagining");

  enter(recall(memory, []));
  const form = h(
    "section",
    { class: "panel stack row", "aria-label": "Your row" },
    h(
      "div",
      { class: "fields scrolls", oninput: update },
      cells.map((each) => each.element),
    ),
    h(
      "div",
      { class: "actions" },
      button("Clear", () => enter([])),
      button("Imagine a row", imagine),
    ),
    outcome.element,
  );
  return fill(
    element,
    form,
    h("div", { class: "readout" }, problem, panel.element, await rowsFile(model, signal)),
  );
}
