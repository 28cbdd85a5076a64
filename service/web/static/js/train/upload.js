// Uploads a data set. If the file is ambiguous, the service's refusal names the option to set.

import { call, listAll, multipart } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { datasetName } from "../core/records.js";
import { recallFile, rememberFile } from "../core/memory.js";
import { bodySchema } from "../core/schema.js";
import { actionForm, dropZone, mayTakeName } from "../parts/controls.js";
import { disclosure, fields } from "../parts/fields.js";
import { done, slot } from "../parts/slot.js";

const ADVICE =
  "Drop a table, NumPy, MATLAB, HDF5 or IDX file, or a zip with a folder of pictures for each class.";

/** Calls `onChoose` when the waiting file changes, and `onUpload` with the stored data set. */
export async function uploadForm({ onChoose, onUpload }, signal) {
  const schema = await bodySchema("/v1/datasets", "multipart/form-data", signal);
  const part = (blank, keep) => fields(schema, { path: "upload", blank, keep });
  const naming = part("optional", (name) => name === "name");
  const options = part("automatic", (name) => !["file", "name"].includes(name));
  const submit = h("button", { class: "primary" });
  const outcome = slot(signal);
  let file = null;

  function keep(chosen) {
    file = chosen;
    submit.disabled = !file;
    fill(submit, file ? `Upload ${file.name}` : "Upload");
  }

  function choose(chosen) {
    // What settled the last file would silently misread the next.
    if (file) options.reset();
    rememberFile("dataset", chosen);
    keep(chosen);
    onChoose();
  }

  /** The stored data set, or null if the user kept its name for another. */
  async function upload() {
    const { name } = naming.values();
    const isTaken = name && (await listAll("v1/datasets")).some((dataset) => dataset.name === name);
    if (!mayTakeName(name, isTaken && "another data set")) return null;
    const body = multipart({ file, ...naming.values(), ...options.values() });
    const dataset = await call("v1/datasets", { body }).catch(naming.pointOut).catch(options.pointOut);
    naming.reset();
    choose(null);
    await onUpload(dataset);
    return dataset;
  }

  async function send() {
    const dataset = await upload();
    return dataset && done(`Stored as ${datasetName(dataset)}, and chosen above.`);
  }

  function replace(chosen) {
    outcome.show();
    choose(chosen);
  }

  keep(await recallFile("dataset"));
  const element = actionForm(
    { outcome, waiting: "Uploading and reading", send },
    dropZone(ADVICE, "Choose a data file", replace),
    naming.element,
    disclosure("More files, and how to read them", "upload.options", options.element),
    submit,
  );
  return { element, upload, waiting: () => file, forget: () => replace(null) };
}
