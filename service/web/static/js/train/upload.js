// The files that the user is turning into a data set.
//
// They stay at hand after the upload. If an option then changes, they are read again, and the new data set
// replaces the old one, unless it is given another name.

import { call, listAll, multipart, request } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { recall, remember } from "../core/memory.js";
import { datasetName } from "../core/records.js";
import { bodySchema } from "../core/schema.js";
import { actionForm, disclosure } from "../parts/controls.js";
import { fields } from "../parts/fields.js";
import { fileChoice } from "../parts/file-choice.js";
import { freeName, mayTakeName } from "../parts/names.js";
import { slot } from "../parts/slot.js";

const ADVICE =
  "Drop a table, or a NumPy, MATLAB, HDF5 or IDX file. Or drop a zip of pictures, with a folder for each " +
  "class, or with a labels.csv of file,text if each picture is a whole number.";

/** The data set that the files became, as { id, options, isTable }. */
const stored = () => recall("upload.stored");

// It outlasts the view, so that leaving and coming back does not send the files twice.
let sending = null;

/** A misread data set is of no use, unless a model or a job has already been made from it. */
async function discard(id) {
  const models = await listAll("v1/models");
  if (!models.some((model) => model.datasets?.includes(id)))
    await request(`v1/datasets/${id}`, { method: "DELETE" });
}

/** Calls `onFile` when the file changes, `onOption` when an option does, and `onUpload` with the stored data set. */
export async function uploadForm({ onFile, onOption, onUpload }, signal) {
  const schema = await bodySchema("/v1/datasets", "multipart/form-data", signal);
  const part = (blank, keep) => fields(schema, { path: "upload", blank, keep });
  const naming = part("the file's name", (name) => name === "name");
  const options = part("automatic", (name) => !["file", "name"].includes(name));
  const choice = fileChoice({
    path: "upload.file",
    advice: ADVICE,
    chooseText: "Choose a data file",
    options: [naming, options],
    onChoose,
  });
  const submit = h("button", { class: "primary" });
  const outcome = slot(signal);

  const stamp = ({ key, text, value }) => [key, text, value?.lastModified];
  const entered = () => JSON.stringify([...naming.entries(), ...options.entries()].map(stamp));
  /** The file, unless it is stored just as it would now be read. */
  const waiting = () => (stored()?.options === entered() ? null : choice.file());

  function update() {
    submit.disabled = !waiting();
    fill(
      submit,
      !waiting() ? "Upload" : stored() ? `Read ${waiting().name} again` : `Upload ${waiting().name}`,
    );
    // A stored table's label is picked from a list of its columns.
    options.input("label_column").parentElement.hidden = Boolean(stored()?.isTable);
  }

  function onChoose() {
    remember("upload.stored", null);
    outcome.show();
    update();
    onFile();
  }

  async function send() {
    const [values, sent, datasets] = [choice.values(), entered(), await listAll("v1/datasets")];
    const earlier = datasets.find(({ id }) => id === stored()?.id);
    const taken = datasets.filter((each) => each !== earlier).map(datasetName);
    const name = values.name ?? freeName(values.file.name, taken);
    if (!mayTakeName(name, taken.includes(name) && "another data set")) return null;
    const dataset = await call("v1/datasets", { body: multipart({ ...values, name }) }).catch(
      choice.pointOut,
    );
    if (values.file === choice.file())
      remember("upload.stored", {
        id: dataset.id,
        options: sent,
        isTable: dataset.reading.columns?.length > 0,
      });
    if (earlier?.name === name) await discard(earlier.id).catch(() => null);
    return dataset;
  }

  /** Joins the upload that is under way, if there is one. */
  async function store() {
    const dataset = await (sending ??= send().finally(() => (sending = null)));
    update();
    if (dataset) await onUpload(dataset);
    return dataset !== null;
  }

  /** Resolves once nothing is waiting; to false if the user thought better of it. */
  const upload = async () => (!sending || (await store())) && (!waiting() || store());

  const element = actionForm(
    {
      outcome,
      waiting: "Uploading and reading",
      send: async () => void (await upload()),
    },
    choice.element,
    naming.element,
    disclosure("More files, and how to read them", "upload.options", options.element),
    options.listing,
    submit,
  );
  element.addEventListener("input", () => {
    update();
    onOption();
  });
  update();
  return {
    element,
    upload,
    waiting,
    setOption: options.set,
    holds: (dataset) => stored()?.id === dataset.id,
    forget: () => choice.choose(null),
  };
}
