// Small controls that the views share.

import { h, prose } from "../core/dom.js";
import { recall, remember } from "../core/memory.js";
import { forPeople } from "../core/problems.js";

export const button = (text, onclick, attributes) =>
  h("button", { type: "button", onclick, ...attributes }, text);

export const heading = (title, lead) => h("header", { class: "intro" }, h("h1", {}, title), h("p", {}, lead));

export function panel(title, ...content) {
  return h("section", { class: "panel stack" }, h("h2", {}, title), content);
}

/** `options` are [value, text] pairs. */
export function select(options, chosen, attributes) {
  return h(
    "select",
    attributes,
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

export function picker(label, options, chosen, onChoose) {
  const control = select(options, chosen, { "aria-label": label, onchange: () => onChoose(control.value) });
  return h("label", { class: "picker" }, h("span", {}, label), control);
}

/** Radio buttons, drawn as one bar. */
export function segments(label, options, chosen, onChoose) {
  const segment = ([value, text]) =>
    h(
      "label",
      {},
      h("input", {
        type: "radio",
        name: label,
        value,
        checked: value === chosen,
        onchange: () => onChoose(value),
      }),
      text,
    );
  return h("div", { class: "segments", role: "radiogroup", "aria-label": label }, options.map(segment));
}

export function fileButton(text, onFile, accept) {
  const input = h("input", { type: "file", accept });
  input.addEventListener("change", () => {
    const [file] = input.files;
    // Otherwise choosing the same file again would do nothing.
    input.value = "";
    if (file) onFile(file);
  });
  return h("label", { class: "button" }, input, text);
}

export function acceptDrops(element, onFile) {
  element.addEventListener("dragover", () => element.classList.add("dropping"));
  element.addEventListener("dragleave", () => element.classList.remove("dropping"));
  element.addEventListener("drop", (event) => {
    element.classList.remove("dropping");
    const [file] = event.dataTransfer.files;
    if (file) onFile(file);
  });
  return element;
}

/** A <details> that is still open after a reload. */
export function disclosure(title, path, ...content) {
  const ontoggle = (event) => remember(`${path}.open`, event.target.open);
  return h(
    "details",
    { open: recall(`${path}.open`, false), ontoggle },
    h("summary", {}, title),
    h("div", { class: "stack" }, content),
  );
}

/** A form that runs `send` in the `outcome` slot, and ignores a second press meanwhile. */
export function actionForm({ outcome, waiting, send }, ...content) {
  const form = h("form", { class: "stack" }, content, outcome.element);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    await outcome.load(send, waiting);
    form.ariaBusy = null;
    outcome.reveal();
  });
  return form;
}

/** What the service says that it decided about a file, which names every line and column that it left out. */
export function notes(texts) {
  const items = texts?.map((text) => h("li", {}, prose(forPeople(text))));
  return items?.length > 0 && h("ul", { class: "notice notes" }, items);
}

/** `entries` are [name, value] pairs. */
export function facts(entries, kind = "facts") {
  const known = entries.filter(([, value]) => value != null);
  return h(
    "dl",
    { class: kind },
    known.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}
