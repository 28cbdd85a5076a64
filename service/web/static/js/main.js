// Shows the view that the address names: #view, or #view/subject.
//
// A view is `async (signal) => ({ element, select })`. The signal ends its work when the user leaves, and
// `select(subject)`, if it has one, follows the address while the user stays.

import { h } from "./core/dom.js";
import { logZView } from "./log-z/view.js";
import { modelsView } from "./models/view.js";
import { slot } from "./parts/slot.js";
import { trainView } from "./train/view.js";
import { tryView } from "./try/view.js";

const VIEWS = new Map([
  ["try", tryView],
  ["train", trainView],
  ["models", modelsView],
  ["log-z", logZView],
]);

const main = document.querySelector("main");
const stage = slot();
let current = null;

function address() {
  const [name, subject] = location.hash.slice(1).split("/");
  return VIEWS.has(name) ? { name, subject } : { name: "try" };
}

function markLink(name) {
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.textContent} · rbm-service`;
  }
}

function route() {
  const { name, subject } = address();
  if (current?.name === name) return current.select?.(subject);
  // The link that led here is about to go, with the old view.
  if (main.contains(document.activeElement)) main.focus();
  const shown = (current = { name });
  markLink(name);
  stage.load(async (signal) => {
    const view = await VIEWS.get(name)(signal);
    signal.throwIfAborted();
    shown.select = view.select;
    view.select?.(address().subject);
    return h("div", { class: `view ${name}` }, view.element);
  });
}

main.replaceChildren(stage.element);
addEventListener("hashchange", route);
// A file that misses its target would otherwise replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.target.type === "file" || event.preventDefault());
}
route();
