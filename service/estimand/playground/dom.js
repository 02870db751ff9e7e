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

/** Replace the options, keeping the choice if it is still there. `none` names an empty first one. */
export function offer(select, values, none) {
  const options = values.map((value) => new Option(value, value));
  if (none) options.unshift(new Option(none, ""));
  const chosen = select.value;
  const same = (option, place) => option.value === select.options[place].value;
  if (options.length === select.length && options.every(same)) return;
  select.replaceChildren(...options);
  if (values.includes(chosen)) select.value = chosen;
}
