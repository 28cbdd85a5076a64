// Try: give a model a drawing, a photo or a row, and see what it makes of it.

import { call, listAll } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { hasLabel, modelName, usualModel } from "../core/records.js";
import { heading, picker } from "../parts/controls.js";
import { slot } from "../parts/slot.js";
import { drawingBench } from "./drawing.js";
import { rowBench } from "./row.js";

const DRAWING = {
  title: ["Draw a ", "digit"],
  lead: "Or a whole number, or drop in a photo. Rub part of a digit out, and watch the model imagine the rest.",
  bench: drawingBench,
};
const REBUILDING = {
  ...DRAWING,
  lead: "This model names nothing. It turns the picture into a code, and rebuilds it.",
};
const ROW = {
  title: ["Enter a ", "row"],
  lead: "Leave out whatever you do not know, and the model suggests it.",
  bench: rowBench,
};

export async function tryView(signal) {
  const models = await listAll("v1/models", { signal });
  const usual = usualModel(models);
  const options = models.map((model) => [model.id, modelName(model)]);
  // Only the address holds the choice, so Try always opens on whichever model is the default by then.
  const chooser = picker(
    "Model",
    options,
    null,
    (id) => (location.hash = id === usual.id ? "try" : `try/${id}`),
  );
  const [intro, place] = [heading(), slot(signal)];
  intro.append(chooser);

  async function open(id, benchSignal) {
    const model = await call(`v1/models/${id}`, { signal: benchSignal });
    const { title, lead, bench } = !model.image_shape ? ROW : hasLabel(model) ? DRAWING : REBUILDING;
    introduce(title, lead);
    chooser.control.value = model.id;
    return bench(model, benchSignal);
  }

  function introduce([verb, noun], lead) {
    fill(intro.querySelector("h1"), verb, h("em", {}, noun), ".");
    fill(intro.querySelector("p"), lead);
  }

  function select(id) {
    introduce(["Try a ", "model"]);
    chooser.control.value = id || usual.id;
    place.load((benchSignal) => open(id || usual.id, benchSignal));
  }

  return { element: [intro, place.element], select };
}
