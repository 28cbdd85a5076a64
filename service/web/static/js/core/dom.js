// Builds elements. Strings only ever become text nodes or attribute values, never markup.

const isAbsent = (value) => value == null || value === false;
const nodes = (children) => children.flat(Infinity).filter((child) => !isAbsent(child));

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (!isAbsent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** An HTML element. Attributes named `on…` are listeners, and `--…` are CSS variables. */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replaces the children, leaving out any that is null or false. */
export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
  return element;
}

/** The API writes names between backticks. */
export function prose(text = "") {
  return text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
}
