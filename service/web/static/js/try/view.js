// Try: draw a digit and see what a model makes of it.

import { listAll } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { modelName, readsPictures, usualModel } from "../core/records.js";
import { recall, remember } from "../core/memory.js";
import { heading, picker } from "../parts/controls.js";
import { empty, failure, mayPass, slot } from "../parts/slot.js";
import { board } from "./board.js";
import { eraser } from "./eraser.js";
import { reader } from "./reader.js";
import { readout } from "./readout.js";
import { loadSketch } from "./sketch.js";

const LEAD = "Or drop in a photo of one. Then rub part of it out, and watch the model imagine the rest.";

/** Runs `task` once more if it was asked for while running, so a fast pen never builds a queue. */
function coalesced(task, busyElement) {
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (busyElement.ariaBusy === "true") return;
    busyElement.ariaBusy = "true";
    while (isWanted) {
      isWanted = false;
      await task();
    }
    busyElement.ariaBusy = "false";
  };
}

async function bench(model, signal) {
  const [sketch, rubber] = [await loadSketch(), eraser(model.image_shape)];
  const [{ look, read }, shown] = [reader(model, signal), readout(model)];
  const problem = h("div", { class: "problem" });
  const element = h("div", { class: "bench" });
  let seeing = null;

  const update = coalesced(async () => {
    let reading = null;
    const erased = rubber.erased();
    try {
      const seen = await (seeing ??= sketch.picture().then((file) => file && look(file)));
      reading = seen && (await read(seen, erased));
      fill(problem);
    } catch (error) {
      fill(problem, failure(error, mayPass(error) && onSketch));
    }
    shown.show(reading, erased);
    rubber.show(reading?.image, erased);
  }, element);

  function onSketch() {
    seeing = null;
    update();
  }

  update();
  return fill(
    element,
    board(sketch, rubber, { onSketch, onErase: update }, signal),
    h("div", { class: "readout" }, problem, shown.answer, shown.steps),
  );
}

export async function tryView(signal) {
  const models = (await listAll("v1/models", signal)).filter(readsPictures);
  const intro = heading(["Draw a ", h("em", {}, "digit"), "."], LEAD);
  if (!models.length) {
    return {
      element: [intro, empty("No model classifies pictures", h("a", { href: "#train" }, "Train one"), ".")],
    };
  }
  const find = (id) => models.find((model) => model.id === id);
  const usual = usualModel(models);
  const options = models.map((model) => [model.id, modelName(model)]);
  const chooser = picker("Model", options, null, (id) => (location.hash = `try/${id}`));
  const place = slot(signal);
  intro.append(chooser);

  function select(id) {
    const model = find(id ?? recall("try.model")) ?? usual;
    // Whoever is on the usual model follows the name when it moves.
    remember("try.model", model === usual ? null : model.id);
    chooser.control.value = model.id;
    place.load((benchSignal) => bench(model, benchSignal));
  }

  return { element: [intro, place.element], select };
}
