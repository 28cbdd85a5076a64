// Calls the public API. Paths are relative, so the page also works behind a proxy's prefix.

import { h } from "./dom.js";
import { askForKey, currentKey } from "./key.js";
import { ApiError, refusal } from "./problems.js";

const DOWNLOAD_START_MS = 60_000;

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

/**
 * A successful Response. The `body` may be a promise. A 401 asks for the key and tries again, unless the
 * request `isBackground`.
 */
export async function request(path, options = {}) {
  const body = await options.body;
  for (;;) {
    const key = currentKey();
    const reply = await send(path, key, { ...options, body }).catch(() => {
      options.signal?.throwIfAborted();
      throw new ApiError("The service cannot be reached. Check that it is running.", 0);
    });
    if (reply.ok) return reply;
    const hasNewKey =
      reply.status === 401 && (key !== currentKey() || (!options.isBackground && (await askForKey())));
    if (!hasNewKey) throw await refusal(reply);
  }
}

export async function call(path, options) {
  return (await request(path, options)).json();
}

/** Every item of a paged list. */
export async function listAll(path, options, filters = {}) {
  const query = new URLSearchParams(filters);
  const items = [];
  for (;;) {
    const page = await call(`${path}?${query}`, options);
    items.push(...page.items);
    if (!page.next) return items;
    query.set("cursor", page.next);
  }
}

/** Offers a Response's body as a download. A plain link could not send the key. */
export async function save(reply, name) {
  const link = h("a", { href: URL.createObjectURL(await reply.blob()), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), DOWNLOAD_START_MS);
}

/** If a file changed after it was chosen, Chromium will not send it, and Firefox sends its old length. */
async function asItIsNow(file) {
  const content = await new Response(file.stream()).blob().catch(() => {
    throw new ApiError(`${file.name} has changed since you chose it. Choose it again.`, 0, "unreadable-file");
  });
  return new File([content], file.name, { type: file.type });
}

/** A body of fields, some of which are files. */
export async function multipart(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields))
    form.append(name, value instanceof File ? await asItIsNow(value) : value);
  return form;
}
