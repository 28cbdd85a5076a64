// What is on the pad: the user's strokes, an example or a photo. Strokes are SVG paths.

import { fill, h, svg } from "../core/dom.js";
import { recall, recallFile, remember, rememberFile } from "../core/memory.js";
import { imageOf } from "../parts/picture.js";
import { EXAMPLES } from "./examples.js";

const PEN_WIDTH = 7.5;
const EXPORT_SCALE = 1.6;
const FIRST_VISIT = { strokes: [EXAMPLES[3]], isExample: true };

function toPng(strokes) {
  const canvas = new OffscreenCanvas(100 * EXPORT_SCALE, 100 * EXPORT_SCALE);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  Object.assign(context, { fillStyle: "white", lineWidth: PEN_WIDTH, lineCap: "round", lineJoin: "round" });
  context.scale(EXPORT_SCALE, EXPORT_SCALE);
  context.fillRect(0, 0, 100, 100);
  context.stroke(new Path2D(strokes.join("")));
  return canvas.convertToBlob();
}

export async function loadSketch() {
  const ink = svg("svg", { class: "ink", viewBox: "0 0 100 100", "stroke-width": PEN_WIDTH });
  const backdrop = h("div", { class: "photo" });
  let { strokes, isExample } = recall("try.sketch", FIRST_VISIT);
  let photo = null;

  function draw() {
    remember("try.sketch", { strokes, isExample });
    fill(
      ink,
      strokes.map((d) => svg("path", { d, pathLength: 1, class: isExample && "example" })),
    );
  }

  async function showPhoto(file) {
    photo = file;
    fill(backdrop);
    if (!file) return;
    // The service reads formats, such as TIFF, that a browser cannot show.
    const image = await imageOf(file, "Your photo").catch(() => h("p", {}, file.name));
    if (photo === file) fill(backdrop, image);
  }

  function replace({ example, file = null } = {}) {
    if (file || photo) rememberFile("photo", file);
    showPhoto(file);
    isExample = example !== undefined;
    strokes = isExample ? [EXAMPLES[example]] : [];
    draw();
  }

  showPhoto(await recallFile("photo"));
  draw();
  return {
    layers: [backdrop, ink],
    replace,
    begin(point) {
      if (photo || isExample) replace();
      strokes.push(`M${point}h0`);
      draw();
    },
    extend(point) {
      if (!strokes.length || isExample) return this.begin(point);
      strokes.push(`${strokes.pop()}L${point}`);
      draw();
    },
    undo() {
      strokes.pop();
      draw();
    },
    /** The longer side of the ink's box. */
    extent() {
      const { width, height } = ink.getBBox();
      return Math.max(width, height);
    },
    /** A picture file, or null if the pad is blank. */
    picture: async () => photo ?? (strokes.length ? toPng(strokes) : null),
  };
}
