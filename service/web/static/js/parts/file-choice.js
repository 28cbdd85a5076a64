// A file, with the options that say how to read it. Both outlast a reload.

import { fill, h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { recall, recallFile, remember, rememberFile } from "../core/memory.js";
import { acceptDrops, fileButton } from "./controls.js";

/**
 * Calls `onChoose` when the file changes. `options` is a list of `fields`.
 *
 * An option that was sent with one file would silently misread the next, so choosing another file clears it.
 * One that was set since then was meant for the next file, and stays.
 */
export function fileChoice({ path, advice, chooseText, options, onChoose }) {
  const [name, cleared] = [h("b"), h("div", { role: "status" })];
  const file = () => recallFile(path);
  const spent = () => recall(`${path}.spent`, []);

  function clearSpent() {
    const titles = [];
    for (const part of options) {
      for (const { key } of part.entries().filter(({ key }) => spent().includes(part.input(key).name))) {
        titles.push(`“${sentence(key)}”`);
        part.set(key, "");
      }
    }
    return titles.length > 0 && `Cleared what was set for ${file()?.name}: ${titles.join(", ")}.`;
  }

  function choose(chosen) {
    // A file of the same name is the old one, mended.
    const news = chosen?.name !== file()?.name && clearSpent();
    fill(cleared, chosen && news && h("p", { class: "notice" }, news));
    fill(name, chosen?.name);
    rememberFile(path, chosen);
    onChoose();
  }

  /** The file and its options, for a request. */
  function values() {
    const given = Object.assign({ file: file() }, ...options.map((part) => part.values()));
    const names = options.flatMap((part) => part.entries().map(({ key }) => part.input(key).name));
    remember(`${path}.spent`, names);
    return given;
  }

  function pointOut(error) {
    return options.reduce((failed, part) => failed.catch(part.pointOut), Promise.reject(error));
  }

  for (const part of options) {
    part.element.addEventListener("input", ({ target }) => {
      remember(
        `${path}.spent`,
        spent().filter((each) => each !== target.name),
      );
    });
  }
  fill(name, file()?.name);
  const zone = h("div", { class: "drop-zone" }, h("p", {}, advice), name, fileButton(chooseText, choose));
  return { element: [acceptDrops(zone, choose), cleared], file, choose, values, pointOut };
}
