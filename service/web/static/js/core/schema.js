// Reads request schemas from the OpenAPI document, so that no option or rule is declared a second time.

import { call } from "./api.js";
import { count } from "./format.js";

let openApi = null;

function resolve(schema) {
  if (!schema.$ref) return schema;
  const { $ref, ...own } = schema;
  return { ...openApi.components.schemas[$ref.split("/").pop()], ...own };
}

/** The schema of what `POST path` takes. */
export async function bodySchema(path, mediaType, signal) {
  openApi ??= await call("openapi.json", { signal });
  return resolve(openApi.paths[path].post.requestBody.content[mediaType].schema);
}

/** The forms that a value may take, null aside. */
export function variants(schema) {
  return (schema.anyOf ?? [schema]).map(resolve).filter((variant) => variant.type !== "null");
}

export const isNullable = (schema) => schema.anyOf?.some((variant) => variant.type === "null") ?? false;

const isNumeric = (schema) => ["number", "integer"].includes(schema.type);
const choicesOf = (schema) => ("const" in schema ? [schema.const] : schema.enum);

function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function parseAs(text, form) {
  if (form.type === "array") {
    // "0,5" is a decimal comma, and must not pass for a list of two.
    const items = /^0,\d+$/.test(text) ? [text] : text.split(/[\s,]+/).filter(Boolean);
    return items.map((item) => parseAs(item, form.items));
  }
  if (isNumeric(form)) return Number(text);
  return form.type === "string" ? text : parseJson(text);
}

function fits(value, form) {
  if (form.type === "array") return value.every((item) => fits(item, form.items));
  if (choicesOf(form)) return choicesOf(form).includes(value);
  if (!isNumeric(form)) return typeof value === form.type && new RegExp(form.pattern ?? "").test(value);
  const isOutside =
    value < form.minimum ||
    value <= form.exclusiveMinimum ||
    value > form.maximum ||
    value >= form.exclusiveMaximum;
  return (form.type === "integer" ? Number.isInteger(value) : Number.isFinite(value)) && !isOutside;
}

/** The value that typed text stands for, or undefined if it fits none of the schema's forms. */
export function parse(text, schema) {
  const form = variants(schema).find((each) => fits(parseAs(text, each), each));
  if (form) return parseAs(text, form);
  return text === "null" && isNullable(schema) ? null : undefined;
}

function describeForm(form) {
  if (form.type === "array") return `a list with commas, in which each is ${describeForm(form.items)}`;
  if (form.type === "object") return "JSON, in braces";
  if (!isNumeric(form)) return choicesOf(form)?.join(" or ") ?? form["x-rule"] ?? "text";
  const { minimum, exclusiveMinimum, maximum, exclusiveMaximum } = form;
  const bounds = { from: minimum, above: exclusiveMinimum, "up to": maximum, "to below": exclusiveMaximum };
  const range = Object.entries(bounds).flatMap(([word, at]) => (at == null ? [] : `${word} ${count(at)}`));
  return [form.type === "integer" ? "a whole number" : "a number (with a point, not a comma)", ...range].join(
    " ",
  );
}

/** What a schema takes, in words. */
export const describe = (schema) => variants(schema).map(describeForm).join("; or ");
