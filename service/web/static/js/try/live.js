// Keeps an answer in step with input that changes faster than the service replies.

import { fill, h } from "../core/dom.js";
import { mayPass } from "../core/problems.js";
import { failure } from "../parts/slot.js";

// Sooner than this, a busy sign would only flicker.
const SLOW_MS = 300;

/**
 * Passes what `ask(signal)` resolves to to `show`. `update()` asks again after a small change, and never builds
 * a queue. `restart()` is for new input: the old answer goes at once, and one that is on its way is dropped.
 * `showBusy` takes down an old answer whose successor is slow to come.
 */
export function live({ ask, show, showBusy }, parentSignal) {
  const element = h("div", { class: "bench" });
  const problem = h("div", { class: "problem" });
  let input = new AbortController();
  let isWanted = false;

  async function askOnce(signal) {
    const slow = setTimeout(showBusy, SLOW_MS);
    const [reading, error] = await ask(signal).then(
      (answer) => [answer],
      (reason) => [null, reason],
    );
    clearTimeout(slow);
    if (signal.aborted) return;
    fill(problem, error && failure(error, mayPass(error) && restart));
    show(reading);
  }

  async function update() {
    isWanted = true;
    if (element.ariaBusy === "true") return;
    element.ariaBusy = "true";
    while (isWanted) {
      isWanted = false;
      await askOnce(AbortSignal.any([parentSignal, input.signal]));
    }
    element.ariaBusy = "false";
  }

  function restart() {
    input.abort();
    input = new AbortController();
    fill(problem);
    show({ isPending: true });
    update();
  }

  return { element, problem, update, restart };
}
