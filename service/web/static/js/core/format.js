// Numbers, times and words as people read them.

export const count = (value) => value.toLocaleString("en-GB");
export const percent = (share, digits = 1) => (share == null ? "–" : `${(100 * share).toFixed(digits)}%`);
/** Drops the decimals that mean little, but no digit before the point: 2003 is not "about 2000". */
export const rounded = (value, digits = 4) =>
  Math.abs(value) < 10 ** digits ? Number(value.toPrecision(digits)) : Math.round(value);
export const brief = (value) => String(rounded(value, 3));
export const nats = (value) => String(Number(value.toFixed(2))).replace("-", "−");
export const moment = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const sentence = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const stageName = (stage) => sentence(stage).replace(/^Rbm/, "RBM");

export function duration(seconds) {
  if (seconds < 90) return `${Math.ceil(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}
