// One row of controls for each parameter: a default, a fixed value, or a prior and its numbers.

import { byId, html } from "./dom.js";
import { readNumber } from "./values.js";

const FIXED = "fixed";
let rows = [];
let shownFor = null;

/** `parameters` are `{name, fixable, priors}`, and each prior `{name, parameters}`. */
export function showPriors(family, parameters) {
  const kept = new Map(family === shownFor ? rows.map((row) => [row.name, row]) : []);
  const wanted = parameters.map((parameter) => kept.get(parameter.name) ?? priorRow(parameter));
  if (wanted.length !== rows.length || wanted.some((row, place) => row !== rows[place])) {
    byId("priors").replaceChildren(...wanted.map((row) => row.element));
  }
  [rows, shownFor] = [wanted, family];
}

export function setPriors(prior) {
  for (const row of rows) row.set(prior[row.name] ?? { family: "" });
}

/** The request's `prior` and `fixed`. */
export function readPriors() {
  const request = {};
  for (const row of rows) {
    const { family, ...numbers } = row.read();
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
  const numbers = html("div", { class: "numbers" });
  const select = html(
    "select",
    { "data-pointer": `/prior/${name}`, input: () => showNumbers({}) },
    choices.map((choice) => new Option(choice.label ?? choice.name, choice.name)),
  );

  function showNumbers(values) {
    const boxes = choices[select.selectedIndex].parameters.map((key) => {
      const box = html("input", {
        value: values[key],
        "aria-label": `${key} for ${name}`,
        "data-key": key,
        "data-pointer": select.value === FIXED ? `/fixed/${name}` : `/prior/${name}/${key}`,
      });
      return html("label", { class: "field" }, key, box);
    });
    numbers.replaceChildren(...boxes);
    numbers.hidden = !boxes.length;
  }

  const title = name === "coef" ? "each coefficient" : name;
  showNumbers({});
  return {
    name,
    element: html("div", { class: "prior-row" }, html("label", {}, title, select), numbers),
    set({ family, ...values }) {
      select.value = family;
      showNumbers(values);
    },
    read() {
      const entries = [...numbers.querySelectorAll("input")].map(({ value, dataset }) => [
        dataset.key,
        readNumber(value, dataset.pointer),
      ]);
      return { family: select.value, ...Object.fromEntries(entries) };
    },
  };
}
