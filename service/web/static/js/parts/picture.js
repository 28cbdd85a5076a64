// Pictures from the API. An <img> cannot send the key, so they are fetched.

import { request } from "../core/api.js";
import { h } from "../core/dom.js";
import { slot } from "./slot.js";

// A narrower picture is scaled up, and would blur.
const COARSE_WIDTH = 300;

/** A loaded <img>. Rejects if the browser cannot show the blob. */
export async function imageOf(blob, alt) {
  const image = h("img", { alt, src: URL.createObjectURL(blob) });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return image;
}

async function enlarge(blob, alt) {
  const image = await imageOf(blob, alt);
  const close = () => dialog.close();
  const dialog = h(
    "dialog",
    { class: "enlarged", "aria-label": alt, onclick: close, onclose: () => dialog.remove() },
    h("button", {}, "Close"),
    image,
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** Null if the service has nothing to show yet. */
export async function fetchPicture(path, alt, options) {
  const reply = await request(path, options);
  if (reply.status === 204) return null;
  const blob = await reply.blob();
  const image = await imageOf(blob, alt);
  image.classList.toggle("coarse", image.naturalWidth < COARSE_WIDTH);
  const onclick = () => enlarge(blob, alt);
  return h("button", { type: "button", class: "plate", title: "Enlarge", onclick }, image);
}

export function picture(path, alt, parentSignal) {
  const place = slot(parentSignal);
  place.load((signal) => fetchPicture(path, alt, { signal }), "Drawing");
  return place.element;
}
