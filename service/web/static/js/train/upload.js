// Uploads a data set. If the file is ambiguous, the service's refusal names the option to set.

import { call, multipart } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { datasetName } from "../core/records.js";
import { recallFile, rememberFile } from "../core/memory.js";
import { bodySchema } from "../core/schema.js";
import { actionForm, dropZone } from "../parts/controls.js";
import { disclosure, fields } from "../parts/fields.js";
import { slot } from "../parts/slot.js";

const ADVICE =
  "Drop a table, NumPy, MATLAB, HDF5 or IDX file, or a zip with a folder of pictures for each class.";

export async function uploadForm(onUpload, signal) {
  const schema = await bodySchema("/v1/datasets", "multipart/form-data", signal);
  const part = (blank, keep) => fields(schema, { path: "upload", blank, keep });
  const naming = part("optional", (name) => name === "name");
  const options = part("automatic", (name) => !["file", "name"].includes(name));
  const submit = h("button", { class: "primary" });
  const outcome = slot(signal);
  let file;

  function choose(chosen) {
    file = chosen;
    submit.disabled = !file;
    fill(submit, file ? `Upload ${file.name}` : "Upload");
  }

  function keep(chosen) {
    rememberFile("dataset", chosen);
    outcome.show();
    choose(chosen);
  }

  async function send() {
    const dataset = await call("v1/datasets", {
      body: multipart({ file, ...naming.values(), ...options.values() }),
    });
    // What settled this file would silently misread the next.
    naming.reset();
    options.reset();
    rememberFile("dataset", null);
    choose(null);
    await onUpload(dataset);
    return h(
      "p",
      { class: "notice good", role: "status" },
      `Stored as ${datasetName(dataset)}, and chosen above.`,
    );
  }

  choose(await recallFile("dataset"));
  return actionForm(
    { outcome, waiting: "Uploading and reading", send },
    dropZone(ADVICE, "Choose a data file", keep),
    naming.element,
    disclosure("More files, and how to read them", "upload.options", options.element),
    submit,
  );
}
