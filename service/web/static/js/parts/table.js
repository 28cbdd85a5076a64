// A table that scrolls inside its panel.

import { h } from "../core/dom.js";
import { rounded } from "../core/format.js";

const MOST_COLUMNS = 50;

/** `rows` are lists of cells. */
export function table(label, kind, headings, rows) {
  const line = (tag, cells) =>
    h(
      "tr",
      {},
      cells.map((cell) => h(tag, {}, cell)),
    );
  return h(
    "div",
    { class: "scrolls", tabindex: 0, role: "group", "aria-label": label },
    h(
      "table",
      { class: kind },
      h("thead", {}, line("th", headings)),
      h(
        "tbody",
        {},
        rows.map((row) => line("td", row)),
      ),
    ),
  );
}

/** `rows` have their cells by name. `note(row, name)` may add a remark to the cell in that row. */
export function rowsTable(label, rows, note = () => null) {
  const names = Object.keys(rows[0]).slice(0, MOST_COLUMNS);
  const text = (cell) => String(typeof cell === "number" ? rounded(cell, 6) : (cell ?? ""));
  const cells = (row, at) => names.map((name) => [text(row[name]), note(at, name)]);
  return table(label, "rows", names, rows.map(cells));
}
