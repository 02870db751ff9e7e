// Shows a settled form in the page's controls.

import { parametersOf } from "./catalogue.js";
import { byId, html, offer } from "./dom.js";
import { showPredictors } from "./predictors.js";
import { showPriors } from "./priors.js";

const ZEROS = { hurdle: "a share of their own (hurdle)", inflated: "extra ones (inflated)" };
const NOT_SETTLED = ["key", "text", "task"];

export const fields = byId("form").elements;

export function listFamilies({ families }) {
  const kinds = Map.groupBy(families.values(), ({ kind }) => kind);
  const group = ([label, members]) =>
    html(
      "optgroup",
      { label },
      members.map(({ name }) => new Option(name, name)),
    );
  fields.family.replaceChildren(...[...kinds].map(group));
}

export function showForm(form, catalogue, state) {
  const { values, offers, family, table } = form;
  fields.task.value = values.task;
  for (const control of [...fields].filter(({ name }) => name && !NOT_SETTLED.includes(name))) {
    const { name, dataset } = control;
    control.closest("label").hidden = !(name in values);
    if (!(name in values)) continue;
    const labelOf = (value) => (value && name === "zeros" ? ZEROS[value] : value || dataset.none);
    if (offers[name] && name !== "family") offer(control, offers[name], labelOf);
    const property = control.type === "checkbox" ? "checked" : "value";
    if (control[property] !== values[name]) control[property] = values[name];
  }
  if (table?.columns.length === 1) fields.observations.closest("label").hidden = true;
  byId("more").hidden = !("level" in values);
  byId("density").textContent = family && `f(x) = ${family.density}`;
  byId("density").hidden = !family;
  showPredictors(form, state);
  // Under pooling the priors are the population's, and keep their defaults.
  const parameters = family && !values.pooling ? parametersOf(catalogue, form) : [];
  byId("priors-field").hidden = !parameters.length;
  showPriors(family?.name, parameters, form.stated.priors, state);
}
