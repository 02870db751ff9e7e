// A box to tick for each column that could predict, and for a ticked number, one to make it text.

import { byId, html } from "./dom.js";
import { isNumeric } from "./proposal.js";

let shown = { names: "", rows: [] };
let columnKeys = new Map();

export function showPredictors({ offers, values, stated }, state) {
  const columns = offers.predictors ?? [];
  columnKeys = stated.columns ?? new Map();
  const names = JSON.stringify(columns.map(({ name }) => name));
  if (names !== shown.names) {
    shown = { names, rows: columns.map(({ name }) => predictorRow(name, state)) };
    byId("predictors").replaceChildren(...shown.rows.map(({ element }) => element));
  }
  byId("predictors-field").hidden = !columns.length;
  shown.rows.forEach(({ name, used, asText }, place) => {
    used.checked = values.predictors.includes(name);
    asText.checked = columnKeys.get(name)?.as === "text";
    asText.parentElement.hidden = !used.checked || !(asText.checked || isNumeric(columns[place]));
  });
}

function predictorRow(name, state) {
  const choose = () =>
    state({ predictors: shown.rows.filter(({ used }) => used.checked).map((row) => row.name) });
  const mark = () =>
    state({ columns: new Map(columnKeys).set(name, asText.checked ? { as: "text" } : {}) });
  const used = html("input", { type: "checkbox", "aria-label": name, input: choose });
  const asText = html("input", { type: "checkbox", "aria-label": `${name} as text`, input: mark });
  const element = html(
    "span",
    { class: "predictor" },
    html("label", { class: "check" }, used, name),
    html("label", { class: "check hint" }, asText, "as text"),
  );
  return { name, used, asText, element };
}
