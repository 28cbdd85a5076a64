// A line chart against epochs. Only the lines stretch; the labels are ordinary text.

import { h, svg } from "../core/dom.js";

const MOST_POINTS = 300;

function thinned(points) {
  const step = Math.ceil(points.length / MOST_POINTS);
  return points.filter((_, index) => index % step === 0 || index === points.length - 1);
}

/** The least round number that is no smaller than `value`. */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 1.5, 2, 3, 4, 5, 6, 8, 10].find((multiple) => multiple * unit >= value);
}

/** From zero for errors. Log-likelihoods are negative and far from it, so their axis hugs them. */
function span(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return low < 0 ? [Math.floor(low), Math.floor(high) + 1] : [0, ceiling(Math.max(high, 1e-9))];
}

/** `series` are { name, points: [[epoch, value], …] }, none empty. */
export function chart(title, series, format) {
  const lines = series.map(({ points }) => thinned(points));
  const lastEpoch = Math.max(2, ...lines.map((points) => points.at(-1)[0]));
  const [bottom, top] = span(lines.flat().map(([, value]) => value));
  const place = ([epoch, value]) =>
    `${(100 * (epoch - 1)) / (lastEpoch - 1)} ${(100 * (top - value)) / (top - bottom)}`;
  const line = (points, index) =>
    svg("path", { class: `line series-${index % 4}`, d: `M${points.map(place).join("L")}h0` });
  const key = ({ name, points }, index) =>
    h("li", { class: `series-${index % 4}` }, `${name} `, h("b", {}, format(points.at(-1)[1])));
  return h(
    "figure",
    { class: "chart" },
    h("figcaption", {}, title),
    h(
      "div",
      { class: "y-axis", "aria-hidden": "true" },
      [top, (top + bottom) / 2, bottom].map((tick) => h("span", {}, format(tick))),
    ),
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("path", { class: "rules", d: "M0 0H100M0 50H100M0 100H100" }),
      lines.map(line),
    ),
    h("div", { class: "x-axis" }, h("span", {}, "1"), h("span", {}, `epoch ${lastEpoch}`)),
    h("ul", { class: "legend" }, series.map(key)),
  );
}
