// The checks before a name is given to a model or a data set.

import { ApiError } from "../core/problems.js";
import { hasInputsOf, takes } from "../core/records.js";
import { bodySchema, describe, parse } from "../core/schema.js";

const MOST_LETTERS = 56;

/** A name goes into an address, where a slash or a pair of dots would ask for something else. */
export async function checkName(name) {
  const rule = (await bodySchema("/v1/jobs", "application/json")).properties.name;
  if (parse(name, rule) !== name) throw new ApiError(`A name is ${describe(rule)}.`, 422);
}

/** The nearest name to `text` that is allowed and is not `taken`. */
export function freeName(text, taken) {
  const plain = text.normalize("NFKD").replace(/\p{Mark}/gu, "");
  const stem = plain
    .replace(/[^\w.-]+/g, "-")
    .replace(/^(?![a-z\d])/i, "data")
    .slice(0, MOST_LETTERS);
  let name = stem;
  for (let copy = 2; taken.includes(name); copy++) name = `${stem}-${copy}`;
  return name;
}

/** Whether `name` may move. It is free, or the user agrees that its `holder` loses it. */
export const mayTakeName = (name, holder) =>
  !holder || confirm(`“${name}” is already the name of ${holder}. Take the name from it?`);

/** A question if programs that call the default model could not call one that takes the inputs of `next`. */
export const defaultWarning = (current, next) =>
  !hasInputsOf(next, current) &&
  `The default model takes ${takes(current)}, but this one takes other input: ${takes(next)}. ` +
    "Programs that use the default will stop working. Make it the default anyway?";
