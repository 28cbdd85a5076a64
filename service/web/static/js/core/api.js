// Calls the public API. Paths are relative, so the page also works behind a proxy's prefix.

import { askForKey, currentKey } from "./key.js";

/** Its message names the cause and the remedy. The status is 0 if no reply came. */
export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

function send(path, key, { body, method = body ? "POST" : "GET", headers, signal }) {
  const isJson = body !== undefined && !(body instanceof FormData);
  return fetch(path, {
    method,
    signal,
    body: isJson ? JSON.stringify(body) : body,
    headers: {
      ...headers,
      ...(isJson && { "Content-Type": "application/json" }),
      ...(key && { Authorization: `Bearer ${key}` }),
    },
  });
}

async function refusal(reply) {
  const problem = await reply.json().catch(() => ({}));
  return new ApiError(problem.detail ?? `The service answered ${reply.status}. Try again.`, reply.status);
}

/** A successful Response. A 401 asks for the key and tries again. */
export async function request(path, options = {}) {
  for (;;) {
    const key = currentKey();
    const reply = await send(path, key, options).catch(() => {
      options.signal?.throwIfAborted();
      throw new ApiError("The service cannot be reached. Check that it is running.", 0);
    });
    if (reply.ok) return reply;
    const hasNewKey = reply.status === 401 && (key !== currentKey() || (await askForKey()));
    if (!hasNewKey) throw await refusal(reply);
  }
}

export async function call(path, options) {
  return (await request(path, options)).json();
}

/** Every item of a paged list. */
export async function listAll(path, signal) {
  let page = await call(path, { signal });
  const items = page.items;
  while (page.next) {
    page = await call(`${path}?cursor=${encodeURIComponent(page.next)}`, { signal });
    items.push(...page.items);
  }
  return items;
}

export function multipart(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.append(name, value);
  return form;
}
