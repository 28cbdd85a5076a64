// What is on the pad: the user's strokes, an example or a photo. Strokes are SVG paths.

import { fill, h, svg } from "../core/dom.js";
import { recall, recallFile, remember, rememberFile } from "../core/memory.js";
import { imageOf } from "../parts/picture.js";
import { example } from "./examples.js";

const PEN_PIXELS = 12;
const MOST_UNDOS = 100;
const FIRST_VISIT = { strokes: example("3"), isExample: true };

function toPng(strokes, penWidth) {
  const scale = PEN_PIXELS / penWidth;
  const canvas = new OffscreenCanvas(100 * scale, 100 * scale);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  Object.assign(context, { fillStyle: "white", lineWidth: penWidth, lineCap: "round", lineJoin: "round" });
  context.scale(scale, scale);
  context.fillRect(0, 0, 100, 100);
  context.stroke(new Path2D(strokes.join("")));
  return canvas.convertToBlob();
}

export function loadSketch() {
  const ink = svg("svg", { class: "ink", viewBox: "0 0 100 100" });
  const boxes = svg("svg", { class: "boxes" });
  const backdrop = h("div", { class: "photo" });
  const past = [];
  let now = { ...recall("try.sketch", FIRST_VISIT), photo: recallFile("photo") };
  let [version, penWidth] = [0, null];

  async function showPhoto(file) {
    fill(backdrop);
    if (!file) return;
    // The service reads formats, such as TIFF, that a browser cannot show.
    const image = await imageOf(file, "Your photo").catch(() => h("p", {}, file.name));
    if (now.photo === file) fill(backdrop, image);
  }

  function become({ strokes = [], isExample = false, photo = null }) {
    const isNewPhoto = photo !== now.photo;
    now = { strokes, isExample, photo };
    version += 1;
    remember("try.sketch", { strokes, isExample });
    fill(
      ink,
      strokes.map((d) => svg("path", { d, pathLength: 1, class: isExample && "example" })),
    );
    if (!isNewPhoto) return;
    rememberFile("photo", photo);
    showPhoto(photo);
  }

  /** `content` has a `photo`, or `strokes` that may be marked `isExample`. It can be undone. */
  function replace(content = {}) {
    if (now.photo || now.strokes.length) past.push(now);
    if (past.length > MOST_UNDOS) past.shift();
    become(content);
  }

  const isDrawn = () => !now.photo && !now.isExample;
  become(now);
  showPhoto(now.photo);
  return {
    layers: [backdrop, ink, boxes],
    replace,
    isDrawn,
    isExample: () => now.isExample,
    isPhoto: () => now.photo !== null,
    /** Changes whenever the picture does. */
    version: () => version,
    begin: (point) => replace({ strokes: [...(isDrawn() ? now.strokes : []), `M${point}h0`] }),
    extend(point) {
      if (!now.strokes.length || now.isExample) return this.begin(point);
      become({ strokes: now.strokes.with(-1, `${now.strokes.at(-1)}L${point}`) });
    },
    /** A reload keeps the strokes but not the past. */
    undo: () => become(past.pop() ?? { strokes: isDrawn() ? now.strokes.slice(0, -1) : [] }),
    usePen(width) {
      if (width !== penWidth) version += 1;
      ink.setAttribute("stroke-width", (penWidth = width));
    },
    /** Marks [left, top, right, bottom] boxes, in the pixels of `picture()`. */
    outline(found) {
      const [image, side] = [backdrop.querySelector("img"), (100 * PEN_PIXELS) / penWidth];
      boxes.setAttribute("viewBox", `0 0 ${image?.naturalWidth ?? side} ${image?.naturalHeight ?? side}`);
      const box = ([x, y, right, bottom]) => svg("rect", { x, y, width: right - x, height: bottom - y });
      fill(boxes, (image || !now.photo) && found.map(box));
    },
    /** The longer side of the ink's box. */
    extent() {
      const { width, height } = ink.getBBox();
      return Math.max(width, height);
    },
    /** A picture file, or null if the pad is blank. */
    picture: async () => now.photo ?? (now.strokes.length ? toPng(now.strokes, penWidth) : null),
  };
}
