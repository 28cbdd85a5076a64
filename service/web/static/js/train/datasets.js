// Chooses the data to train on, and shows what is in it.

import { listAll, request } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { BUNDLED_DATASET, datasetName, hasInputsOf } from "../core/records.js";
import { recall, remember } from "../core/memory.js";
import { button, disclosure, picker } from "../parts/controls.js";
import { slot } from "../parts/slot.js";
import { description } from "./reading.js";
import { uploadForm } from "./upload.js";

export async function datasetChooser(signal) {
  let datasets = await listAll("v1/datasets", { signal });
  let chosen;
  const [choice, details] = [
    h("div", { class: "spread" }),
    h("div", { class: "stack digits", tabindex: -1 }),
  ];
  const [pool, summary, outcome] = [h("div", { class: "actions" }), h("small"), slot(signal)];
  const uploader = await uploadForm(
    { onFile: () => choose(chosen.id), onOption: summarise, onUpload },
    signal,
  );
  const changes = new EventTarget();
  const pooled = () => [...pool.querySelectorAll(":checked")].map((box) => box.value);
  const names = () => [datasetName(chosen), ...pooled()];

  // A file or a pool that is folded away still counts, so the Start button says what it will use.
  function summarise() {
    fill(summary, `on ${uploader.waiting()?.name ?? names().join(" + ")}`);
  }

  /** How the file was read is the next thing to check. */
  async function onUpload({ id }) {
    await refresh(id);
    details.focus({ preventScroll: true });
    choice.scrollIntoView({ block: "nearest" });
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
      const wasHeld = uploader.holds(chosen);
      await refresh();
      if (wasHeld) uploader.forget();
    }, "Deleting");
  }

  function reread(options) {
    for (const [name, text] of Object.entries(options)) uploader.setOption(name, text);
    outcome.load(async () => void (await uploader.upload()), "Reading it again");
  }

  function choose(id) {
    const find = (wanted) => datasets.find((dataset) => dataset.id === wanted);
    chosen = find(id) ?? find(BUNDLED_DATASET);
    if (chosen.id !== recall("train.dataset")) remember("train.pool", []);
    remember("train.dataset", chosen.id);
    const others = datasets.filter((dataset) => dataset !== chosen && hasInputsOf(chosen, dataset));
    fill(details, description(chosen, uploader.holds(chosen) && reread, signal));
    fill(
      pool,
      others.length ? others.map(poolBox) : h("p", { class: "hint" }, "No other data set is like it."),
    );
    changes.dispatchEvent(new Event("change"));
    removal.hidden = !chosen.reading;
    summarise();
  }

  function list(id) {
    choose(id);
    const options = datasets.map((dataset) => [dataset.id, datasetName(dataset)]);
    function onChoose(picked) {
      if (uploader.waiting()) uploader.forget();
      outcome.show();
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
    /** Calls `listener` with the chosen data set, now and whenever it changes. */
    follow(listener) {
      changes.addEventListener("change", () => listener(chosen));
      listener(chosen);
    },
    /** The data sets to train on, once any waiting file is uploaded; or null if the user thought better of it. */
    async value() {
      if (!(await uploader.upload())) return null;
      return names().map((name) => datasets.find((dataset) => datasetName(dataset) === name));
    },
  };
}
