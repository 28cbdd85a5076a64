// The bench for a model of pictures: a pad, the answer, and each step on the way.

import { fill, h } from "../core/dom.js";
import { hasLabel, readsDigits } from "../core/records.js";
import { answerPanel } from "./answer.js";
import { board } from "./board.js";
import { eraser } from "./eraser.js";
import { live } from "./live.js";
import { reader } from "./reader.js";
import { loadSketch } from "./sketch.js";
import { stepsPanel } from "./steps.js";

export function drawingBench(model, signal) {
  const [sketch, rubber] = [loadSketch(), eraser(model.image_shape)];
  const [answer, steps] = [answerPanel(model, "Waiting for a digit"), stepsPanel(model)];
  const { element, problem, update, restart } = live({ ask: read, show, showBusy: answer.showBusy }, signal);
  let seen = { version: null };

  async function read(askSignal) {
    const { look, readDigit, readNumber, rebuild } = reader(model, askSignal);
    const [version, erased, file] = [sketch.version(), rubber.erased(), await sketch.picture()];
    if (!file || tools.hasBarelyBegun()) return null;
    if (tools.tool() === "number") return readNumber(file);
    if (!hasLabel(model)) return rebuild(file);
    // Erasing leaves the picture as it is, and a photo may be slow to send.
    if (seen.version !== version) seen = { version, prediction: await look(file) };
    // A first stroke that is not yet a digit is no cause for complaint.
    if (!seen.prediction && !sketch.isPhoto()) return null;
    return { ...(await readDigit(seen.prediction, erased)), erased };
  }

  function show(reading) {
    answer.show(reading?.refusal && tools.isDrawing() ? null : reading);
    steps.element.hidden = tools.tool() === "number";
    steps.show(reading);
    rubber.show(reading?.image, reading?.erased);
    sketch.outline(reading?.digits?.map(({ box }) => box) ?? []);
  }

  const offered = ["digit", readsDigits(model) && "number", hasLabel(model) && "erase"].filter(Boolean);
  // Keyed fields change only how a model reads whole numbers.
  const preferred = model.metrics.reader && "number";
  const tools = board(sketch, rubber, { update, restart, offered, preferred }, signal);
  restart();
  return fill(element, tools.element, h("div", { class: "readout" }, problem, answer.element, steps.element));
}
