// Turns what went wrong with a request into words for a person.

// A remedy that only a program could follow is a clause of its own, and names a route.
const FOR_PROGRAMS = /(GET|POST|PUT|DELETE) [/…]|\/docs\b/;

/** Its message names the cause and the remedy. The status is 0 if no reply came. */
export class ApiError extends Error {
  constructor(message, status, code = null) {
    super(message);
    Object.assign(this, { status, code });
  }
}

export function forPeople(detail) {
  const kept = (sentence) => sentence.split("; ").filter((clause) => !FOR_PROGRAMS.test(clause));
  const sentences = detail.split(/(?<=\.) /).map((sentence) => kept(sentence).join("; "));
  return (
    sentences
      .filter(Boolean)
      .map((text) => text.replace(/(?<![.?])$/, "."))
      .join(" ") || detail
  );
}

function wording(code, { detail, collection, pictures }) {
  if (code === "unauthorized") return "This service needs its key.";
  if (collection) return `That ${collection.slice(0, -1).replace("dataset", "data set")} has been deleted.`;
  return forPeople(pictures?.[0].detail ?? detail);
}

export async function refusal(reply) {
  const problem = await reply.json().catch(() => ({}));
  if (!problem.detail) return new ApiError("The service is not answering properly just now.", reply.status);
  const code = problem.type?.split(":").pop();
  return new ApiError(wording(code, problem), reply.status, code);
}

/** Repeating a request that was refused for what it says would only be refused again. */
export const mayPass = ({ status, code }) =>
  code !== "unreadable-file" && ![403, 404, 409, 413, 415, 422].includes(status);
