// Elements are only ever built here, and strings only ever become text nodes.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

/** Gives a select these options. One that already has them is left alone, as it may be open. */
export function offer(select, values, labelOf) {
  const isSame = (value, place) => value === select.options[place].value;
  if (values.length === select.length && values.every(isSame)) return;
  select.replaceChildren(...values.map((value) => new Option(labelOf(value), value)));
}

export const button = (label, click, attributes = {}) =>
  html("button", { type: "button", click, ...attributes }, label);
