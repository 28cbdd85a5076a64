// Pictures from the API. An <img> cannot send the key, so they are fetched.

import { request } from "../core/api.js";
import { h } from "../core/dom.js";
import { slot } from "./slot.js";

/** A loaded <img>. Rejects if the browser cannot show the blob. */
export async function imageOf(blob, alt) {
  const image = h("img", { alt, src: URL.createObjectURL(blob) });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return image;
}

/** Null if the service has nothing to show yet. */
export async function fetchPicture(path, alt, signal) {
  const reply = await request(path, { signal });
  if (reply.status === 204) return null;
  return h("div", { class: "plate" }, await imageOf(await reply.blob(), alt));
}

export function picture(path, alt, parentSignal) {
  const place = slot(parentSignal);
  place.load((signal) => fetchPicture(path, alt, signal), "Drawing");
  return place.element;
}
