// Turns what went wrong with a request into words for a person.

import { sentence } from "./format.js";
import { isId } from "./records.js";

// A remedy that only a program could follow is a clause of its own, and names a route.
const FOR_PROGRAMS = /(GET|POST|PUT|DELETE) [/…]|\/docs\b/;

/** Its message names the cause and the remedy. The status is 0 if no reply came. */
export class ApiError extends Error {
  /** `reference` is the id or name that was not found. */
  constructor(message, status, code = null, reference = null) {
    super(message);
    Object.assign(this, { status, code, reference });
  }
}

export function forPeople(detail) {
  const kept = (text) => text.split("; ").filter((clause) => !FOR_PROGRAMS.test(clause));
  const sentences = detail.split(/(?<=\.) /).map((text) => kept(text).join("; "));
  return (
    sentences
      .filter(Boolean)
      .map((text) => text.replace(/(?<![.?])$/, "."))
      .join(" ") || detail
  );
}

function wording(code, { detail, collection, reference, pictures }) {
  if (code === "unauthorized") return "This service needs its key.";
  const noun = collection?.slice(0, -1).replace("dataset", "data set");
  if (noun)
    return isId(reference) ? `That ${noun} has been deleted.` : `There is no ${noun} called “${reference}”.`;
  // Which part of a request held a value means nothing to whoever typed it.
  return forPeople(
    (pictures?.[0].detail ?? detail).replace(/^(?:path|query)\.\w+: (\w)/, (_, first) => sentence(first)),
  );
}

export async function refusal(reply) {
  const problem = await reply.json().catch(() => ({}));
  if (!problem.detail) return new ApiError("The service is not answering properly just now.", reply.status);
  const code = problem.type?.split(":").pop();
  return new ApiError(wording(code, problem), reply.status, code, problem.reference);
}

/** Repeating a request that was refused for what it says would only be refused again. */
export const mayPass = ({ status, code }) =>
  code !== "unreadable-file" && ![403, 404, 409, 413, 415, 422].includes(status);
