// Gives a table's model a file of rows, and offers the answers or the filled table to download.

import { multipart, save } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, percent } from "../core/format.js";
import { answer, work } from "../core/jobs.js";
import { recall, remember } from "../core/memory.js";
import { hasLabel, rowsIn } from "../core/records.js";
import { bodySchema } from "../core/schema.js";
import { button, disclosure, notes, panel, segments } from "../parts/controls.js";
import { fields } from "../parts/fields.js";
import { fileChoice } from "../parts/file-choice.js";
import { slot } from "../parts/slot.js";
import { rowsTable } from "../parts/table.js";
import { chanceOf, predicted } from "./answer.js";

const ADVICE = "Drop a table that has the model's columns: CSV, Excel, Parquet or JSON.";
const SHOWN = 10;

function answers(reply, model) {
  const rows = reply.unfamiliar.slice(0, SHOWN).map((unfamiliar, at) => {
    const { label, confidence, interval } = predicted(reply, at);
    return {
      [reply.id_column ?? "row"]: reply.ids?.[at] ?? at + 1,
      [model.label ?? "answer"]: label,
      ...(interval ? { "90% interval": interval } : { sure: percent(confidence) }),
      unfamiliar: unfamiliar ? "yes" : "",
    };
  });
  return [reply.unfamiliar.length, rowsTable("The answers", rows)];
}

function filled(reply, model) {
  const rows = rowsIn(reply, model);
  function note(at, name) {
    const chance = chanceOf(reply, at, name, rows[at][name]);
    return chance != null && h("small", {}, ` ${percent(chance, 0)}`);
  }
  return [rows.length, rowsTable("The filled table", rows.slice(0, SHOWN), note)];
}

const TASKS = {
  predict: { title: "Answer each row", suffix: "answers", preview: answers },
  inpaint: { title: "Fill in the gaps", suffix: "filled", preview: filled },
};

export async function rowsFile(model, signal) {
  const schema = await bodySchema("/v1/models/{model}/predict", "multipart/form-data", signal);
  const path = `try.file.${model.id}`;
  const options = fields(schema, { path, blank: "automatic", keep: (name) => name !== "file" });
  const choice = fileChoice({
    path,
    advice: ADVICE,
    chooseText: "Choose a file of rows",
    options: [options],
    onChoose: ask,
  });
  const place = slot(signal);
  let task = hasLabel(model) ? recall(`${path}.task`, "predict") : "inpaint";

  async function result(askSignal) {
    const [route, { suffix, preview }] = [`v1/models/${model.id}/${task}`, TASKS[task]];
    const name = `${choice.file().name.replace(/\.\w+$/, "")}-${suffix}.csv`;
    const body = await multipart(choice.values());
    const reply = await answer(route, body, askSignal).catch(choice.pointOut);
    const [total, table] = preview(reply, model);
    const saving = slot(askSignal);
    const download = () =>
      saving.load(async () => save(await work(route, body, askSignal, "text/csv"), name), "Downloading");
    return h(
      "div",
      { class: "stack" },
      notes(reply.notes),
      table,
      h(
        "div",
        { class: "actions" },
        button(`Download ${name}`, download, { class: "primary" }),
        total > SHOWN &&
          h("span", { class: "hint" }, `These are the first ${SHOWN} of ${count(total)} rows.`),
      ),
      saving.element,
    );
  }

  function ask() {
    if (choice.file()) place.load(result, "Working it out");
  }

  function onTask(chosen) {
    remember(`${path}.task`, (task = chosen));
    ask();
  }

  options.element.addEventListener("change", ask);
  options.listing.addEventListener("click", ({ target }) => target.type === "button" && ask());
  ask();
  const tasks = Object.entries(TASKS).map(([name, { title }]) => [name, title]);
  return panel(
    "Or give it a file of rows",
    hasLabel(model) && segments("What to do with the file", tasks, task, onTask),
    choice.element,
    disclosure("How to read this file", `${path}.options`, options.element),
    options.listing,
    place.element,
  );
}
