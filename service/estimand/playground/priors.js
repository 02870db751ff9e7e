// One row of controls for each parameter: a default, a fixed value, or a prior and its numbers.
// The choices are `{family, parameters}`, since another family's `scale` is another quantity.

import { byId, html } from "./dom.js";
import { readNumber } from "./typed.js";

const FIXED = "fixed";
let shown = { key: "", rows: [] };

/** `parameters` are `{name, fixable, priors}`, and each prior `{name, parameters}`. */
export function showPriors(family, parameters, chosen, state) {
  const key = JSON.stringify([family, parameters.map(({ name, fixable }) => [name, fixable])]);
  if (key !== shown.key) {
    shown = { key, rows: parameters.map(priorRow) };
    byId("priors").replaceChildren(...shown.rows.map((row) => row.element));
  }
  const priors = chosen && chosen.family === family ? chosen.parameters : {};
  for (const row of shown.rows) row.set(priors[row.name] ?? { family: "" });
  byId("priors").oninput = () => {
    const typed = Object.fromEntries(shown.rows.map((row) => [row.name, row.typed()]));
    state({ priors: { family, parameters: typed } });
  };
}

/** The request's `prior` and `fixed`. */
export function readPriors() {
  const request = {};
  for (const row of shown.rows) {
    const { family, ...texts } = row.typed();
    const numbers = Object.fromEntries(
      Object.entries(texts).map(([key, text]) => [key, readNumber(text, row.pointerTo(key))]),
    );
    if (family === FIXED) (request.fixed ??= {})[row.name] = numbers.value;
    else if (family) (request.prior ??= {})[row.name] = { family, ...numbers };
  }
  return request;
}

function priorRow({ name, fixable, priors }) {
  const choices = [
    { name: "", label: "weak default", parameters: [] },
    ...priors,
    ...(fixable ? [{ name: FIXED, label: "a known value", parameters: ["value"] }] : []),
  ];
  const numbers = html("div", { class: "numbers", hidden: "" });
  const select = html(
    "select",
    { "data-pointer": `/prior/${name}`, input: showBoxes },
    choices.map((choice) => new Option(choice.label ?? choice.name, choice.name)),
  );
  const pointerTo = (key) => (select.value === FIXED ? `/fixed/${name}` : `/prior/${name}/${key}`);
  const boxes = () => [...numbers.querySelectorAll("input")];

  function showBoxes() {
    const labelled = choices[select.selectedIndex].parameters.map((key) => {
      const box = html("input", {
        "aria-label": `${key} for ${name}`,
        "data-key": key,
        "data-pointer": pointerTo(key),
      });
      return html("label", { class: "field" }, key, box);
    });
    numbers.replaceChildren(...labelled);
    numbers.hidden = !labelled.length;
  }

  const title = name === "coef" ? "each coefficient" : name;
  return {
    name,
    pointerTo,
    element: html("div", { class: "prior-row" }, html("label", {}, title, select), numbers),
    set({ family, ...values }) {
      if (!choices.some((choice) => choice.name === family)) return;
      if (select.value !== family) {
        select.value = family;
        showBoxes();
      }
      for (const box of boxes()) box.value = values[box.dataset.key];
    },
    typed: () => ({
      family: select.value,
      ...Object.fromEntries(boxes().map(({ dataset, value }) => [dataset.key, value])),
    }),
  };
}
