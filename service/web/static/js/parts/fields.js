// Form fields made from a schema. A blank field is left out of the request, so the service decides it.

import { h, prose } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { recall, remember } from "../core/memory.js";
import { isNullable, parse, variants } from "../core/schema.js";
import { select } from "./controls.js";

function choices(forms) {
  if (forms.length > 1) return null;
  if (forms[0].type === "boolean")
    return [
      ["true", "yes"],
      ["false", "no"],
    ];
  return forms[0].enum?.map((value) => [value, value]);
}

function control(schema, path, blank) {
  const forms = variants(schema);
  if (forms[0].format === "binary") return h("input", { type: "file" });
  const options = choices(forms);
  const placeholder = String(schema.default ?? blank);
  const value = recall(path, "");
  const oninput = (event) => remember(path, event.target.value);
  if (options) return select([["", placeholder], ...options], value, { oninput });
  return h("input", { value, placeholder, oninput, autocapitalize: "off", spellcheck: "false" });
}

function field(name, schema, path, blank) {
  const input = control(schema, path, blank);
  Object.assign(input, { id: path, name: path });
  input.setAttribute("aria-describedby", `${path}.hint`);
  const element = h(
    "div",
    { class: "field" },
    h("label", { for: path }, sentence(name)),
    input,
    h("small", { id: `${path}.hint` }, prose(schema.description)),
  );
  const text = () => input.value.trim();
  input.addEventListener("input", () => (input.ariaInvalid = null));
  return { element, value: () => (text() ? (input.files?.[0] ?? parse(text(), schema)) : undefined) };
}

function group(name, schema, path, blank) {
  const [object] = variants(schema);
  const inner = fields(object, { path, blank });
  const off = h("input", { type: "checkbox", checked: recall(path, false), oninput: update });
  function update() {
    remember(path, off.checked);
    inner.element.hidden = off.checked;
  }
  update();
  const element = disclosure(
    sentence(name),
    path,
    h("p", { class: "hint" }, prose(schema.description)),
    isNullable(schema) && h("label", { class: "check" }, off, `No ${name}`),
    inner.element,
  );
  const given = (values) => (Object.keys(values).length ? values : undefined);
  return { element, value: () => (off.checked ? null : given(inner.values())) };
}

function clear(input) {
  Object.assign(input, { value: "", checked: false });
  input.dispatchEvent(new Event("input"));
}

/** Where a message speaks of an option. A plain word counts only where it cannot be ordinary prose. */
function mentions(key) {
  if (/[._]/.test(key)) return new RegExp(`\`?(?<![\\w.])${key.replaceAll(".", "\\.")}\\b\`?`, "g");
  return new RegExp(`\`${key}\`|(?<=^|\\. )${key}(?=: )|(?<=\\b[Ss]et )${key}\\b`, "g");
}

/** Unfolds and marks the fields that a refusal names, calls them by their labels, and throws it again. */
function pointOut(error, element, path) {
  for (const input of element.querySelectorAll("[name]")) {
    const key = input.name.slice(path.length + 1);
    const message = error.message.replace(mentions(key), `“${key.split(".").map(sentence).join(" › ")}”`);
    input.ariaInvalid = message === error.message ? null : "true";
    error.message = message.replaceAll("”: Input should", "” should");
    for (let fold = input; input.ariaInvalid && (fold = fold.parentElement.closest("details"));)
      fold.open = true;
  }
  throw error;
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

/** The fields of an object's schema that pass `keep`. What is typed is remembered under `path`. */
export function fields(schema, { path, blank, keep = () => true }) {
  const parts = Object.entries(schema.properties)
    .filter(([name]) => keep(name))
    .map(([name, property]) => {
      const make = variants(property)[0].properties ? group : field;
      return { name, ...make(name, property, `${path}.${name}`, blank) };
    });
  const entries = () => parts.map((part) => [part.name, part.value()]);
  const element = h(
    "div",
    { class: "fields" },
    parts.map((part) => part.element),
  );
  return {
    element,
    pointOut: (error) => pointOut(error, element, path),
    reset: () => element.querySelectorAll("input, select").forEach(clear),
    values: () => Object.fromEntries(entries().filter(([, value]) => value !== undefined)),
  };
}
