// Form fields made from a schema. A blank field is left out of the request, so the service decides it.

import { fill, h, prose } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { recall, recallFile, remember, rememberFile } from "../core/memory.js";
import { ApiError } from "../core/problems.js";
import { describe, isNullable, parse, variants } from "../core/schema.js";
import { button, disclosure, select } from "./controls.js";

const YES_OR_NO = [
  ["true", "yes"],
  ["false", "no"],
];

const titleOf = (key) => key.split(".").map(sentence).join(" › ");

function fileControl(path) {
  const input = h("input", { type: "file", oninput: () => rememberFile(path, input.files[0] ?? null) });
  const kept = new DataTransfer();
  if (recallFile(path)) kept.items.add(recallFile(path));
  input.files = kept.files;
  return input;
}

function control(schema, path, blank) {
  const [form, ...others] = variants(schema);
  if (form.format === "binary") return fileControl(path);
  const options = form.type === "boolean" ? YES_OR_NO : form.enum?.map((value) => [value, value]);
  const placeholder = String(schema.default ?? blank);
  const value = recall(path, "");
  const oninput = (event) => remember(path, event.target.value);
  if (options && !others.length) return select([["", placeholder], ...options], value, { oninput });
  return h("input", { value, placeholder, oninput, autocapitalize: "off", spellcheck: "false" });
}

function field(name, schema, path, blank) {
  const input = control(schema, path, blank);
  Object.assign(input, { id: path, name: path });
  input.setAttribute("aria-describedby", `${path}.hint`);
  input.addEventListener("input", () => (input.ariaInvalid = null));
  const element = h(
    "div",
    { class: "field" },
    h("label", { for: path }, sentence(name)),
    input,
    h("small", { id: `${path}.hint` }, prose(schema.description)),
  );
  function entries() {
    const text = input.files?.[0]?.name ?? input.selectedOptions?.[0]?.text ?? input.value.trim();
    if (!input.value.trim()) return [];
    return [{ key: name, text, schema, value: input.files?.[0] ?? parse(input.value.trim(), schema) }];
  }
  return { element, entries };
}

function group(name, schema, path, blank) {
  const inner = fields(variants(schema)[0], { path, blank });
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
  const entries = () =>
    off.checked
      ? [{ key: name, text: "none", value: null }]
      : inner.entries().map((entry) => ({ ...entry, key: `${name}.${entry.key}` }));
  return { element, entries };
}

function enter(input, value) {
  Object.assign(input, { value, checked: false });
  input.dispatchEvent(new Event("input", { bubbles: true }));
}

function nested(entries) {
  const values = {};
  for (const { key, value } of entries) {
    const names = key.split(".");
    const last = names.pop();
    names.reduce((inner, name) => (inner[name] ??= {}), values)[last] = value;
  }
  return values;
}

/** Where a message speaks of an option. A plain word counts only where it cannot be ordinary prose. */
function mentions(key) {
  if (/[._]/.test(key)) return new RegExp(`\`?(?<![\\w.“])${key.replaceAll(".", "\\.")}\\b\`?`, "g");
  return new RegExp(`\`${key}\`|(?<=^|\\. )${key}(?=: )|(?<=\\b[Ss]et )${key}\\b`, "g");
}

/**
 * The fields of an object's schema that pass `keep`. What is entered is remembered under `path`.
 *
 * A field's key is its name, after those of its groups: `pretrain.epochs`.
 */
export function fields(schema, { path, blank, keep = () => true }) {
  const parts = Object.entries(schema.properties)
    .filter(([name]) => keep(name))
    .map(([name, property]) => {
      const make = variants(property)[0].properties ? group : field;
      return make(name, property, `${path}.${name}`, blank);
    });
  const element = h(
    "div",
    { class: "fields" },
    parts.map((part) => part.element),
  );
  const listing = h("div", { class: "chosen-options" });
  const entries = () => parts.flatMap((part) => part.entries());
  const input = (key) => element.querySelector(`[name="${path}.${key}"]`);
  const reset = () => element.querySelectorAll("input, select").forEach((each) => enter(each, ""));

  function list() {
    const items = entries().map(({ key, text }) => h("li", {}, `${titleOf(key)}: `, h("b", {}, text)));
    fill(listing, items.length > 0 && [h("ul", {}, items), button("Reset", reset)]);
  }

  /** Unfolds and marks the fields that a refusal names, calls them by their labels, and throws it again. */
  function pointOut(error) {
    for (const each of element.querySelectorAll("[name]")) {
      const key = each.name.slice(path.length + 1);
      const message = error.message.replace(mentions(key), `“${titleOf(key)}”`);
      each.ariaInvalid = message !== error.message || error.reference === each.value.trim() ? "true" : null;
      error.message = message;
      for (let fold = each; each.ariaInvalid && (fold = fold.parentElement.closest("details"));)
        fold.open = true;
    }
    throw error;
  }

  /** What was entered, as the request takes it. Throws if any of it does not fit the schema. */
  function values() {
    const wrong = entries().filter(({ value }) => value === undefined);
    const advice = wrong.map(({ key, schema: rule }) => `\`${key}\` takes ${describe(rule)}.`);
    if (wrong.length) pointOut(new ApiError(advice.join(" "), 422));
    return nested(entries());
  }

  element.addEventListener("input", list);
  list();
  return {
    element,
    /** Options that are folded away still count, so this lists them where they cannot be missed. */
    listing,
    entries,
    input,
    values,
    pointOut,
    reset,
    set: (key, text) => enter(input(key), text),
  };
}
