// Numbers, times and words as people read them.

export const count = (value) => value.toLocaleString("en-GB");
export const percent = (share, digits = 1) => (share == null ? "–" : `${(100 * share).toFixed(digits)}%`);
export const brief = (value) => String(Number(value.toPrecision(3)));
/** A cell of a table that a model made up, without the digits that mean nothing. */
export const rounded = (cell) =>
  typeof cell === "number" && !Number.isInteger(cell) ? Number(cell.toPrecision(4)) : cell;
export const nats = (value) => String(Number(value.toFixed(2))).replace("-", "−");
export const moment = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const sentence = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const stageName = (stage) => sentence(stage).replace(/^Rbm/, "RBM");

export function duration(seconds) {
  if (seconds < 90) return `${Math.ceil(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}
