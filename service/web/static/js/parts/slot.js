// A place on the page that is empty, loading, failed or filled.

import { fill, h, prose } from "../core/dom.js";
import { mayPass } from "../core/problems.js";

export const loading = (text = "Loading") => h("p", { class: "loading", role: "status" }, text);

export function empty(title, ...advice) {
  return h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, advice));
}

export function failure(error, retry) {
  return h(
    "div",
    { class: "notice error", role: "alert" },
    h("p", {}, prose(error.message)),
    retry && h("button", { type: "button", onclick: retry }, "Try again"),
  );
}

export const done = (text) => h("p", { class: "notice good", role: "status" }, text);

export function slot(parentSignal = new AbortController().signal) {
  const element = h("div", { class: "slot" });
  let running = null;

  function show(...content) {
    running?.abort();
    fill(element, content);
  }

  /** Shows what `make(signal, showMeanwhile)` resolves to. Whatever next takes the place aborts the signal. */
  async function load(make, waiting) {
    show(loading(waiting));
    running = new AbortController();
    const signal = AbortSignal.any([parentSignal, running.signal]);
    const retry = () => load(make, waiting);
    const put = (content) => signal.aborted || fill(element, content);
    put(await make(signal, put).catch((error) => failure(error, mayPass(error) && retry)));
  }

  /** Brings the place into view if it holds anything, for the eye and for the keyboard. */
  function reveal() {
    if (!element.firstChild) return;
    element.tabIndex = -1;
    element.focus({ preventScroll: true });
    const { top } = element.getBoundingClientRect();
    if (top < 0 || top > 0.7 * innerHeight) element.scrollIntoView();
  }

  return { element, show, load, reveal };
}
