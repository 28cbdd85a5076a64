// Reads request schemas from the OpenAPI document, so that no option is declared a second time.

import { call } from "./api.js";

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

function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function parseScalar(text, schema) {
  if (schema.type === "object") return parseJson(text);
  if (schema.type === "boolean") return text === "true";
  return isNumeric(schema) && Number.isFinite(Number(text)) ? Number(text) : text;
}

/** The value that typed text stands for. Text that fits nothing is passed on, for the service to explain. */
export function parse(text, schema) {
  const forms = variants(schema);
  if (forms.some((form) => form.const === text)) return text;
  const list = forms.find((form) => form.type === "array");
  const scalar = forms.find((form) => form.type !== "array" && !("const" in form));
  if (text === "null" && isNullable(schema) && scalar?.type !== "string") return null;
  // "0,5" is a decimal comma, and must not pass for a list of two.
  const items = /^0,\d+$/.test(text) ? [text] : text.split(/[\s,]+/).filter(Boolean);
  if (list && (items.length > 1 || !scalar)) return items.map((item) => parseScalar(item, list.items));
  return parseScalar(text, scalar);
}
