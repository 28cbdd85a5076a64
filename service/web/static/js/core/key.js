// Asks for the API key, once however many requests are waiting for it.

import { h } from "./dom.js";
import { recall, remember } from "./memory.js";

let asking = null;

export const currentKey = () => recall("key");

/** Resolves to whether the user gave a key. */
export function askForKey() {
  asking ??= prompt(currentKey() !== null).finally(() => (asking = null));
  return asking;
}

function prompt(wasRefused) {
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" });
  const form = h(
    "form",
    { method: "dialog", class: "stack" },
    h("h2", { id: "key-title" }, "This service needs its key"),
    h(
      "p",
      { class: "hint" },
      "It is the value of ",
      h("code", {}, "RBM_API_KEY"),
      ". Only this tab keeps it.",
    ),
    wasRefused && h("p", { class: "notice error", role: "alert" }, "That key was refused."),
    h("label", { class: "field" }, h("span", {}, "API key"), input),
    h("button", { class: "primary", value: "given" }, "Unlock"),
  );
  const dialog = h("dialog", { "aria-labelledby": "key-title" }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      const given = dialog.returnValue === "given";
      remember("key", given ? input.value.trim() : null);
      dialog.remove();
      resolve(given);
    });
  });
}
