// What GET /v1/families says can be chosen.

import { get } from "./client.js";
import { html } from "./dom.js";

/** Fetches the catalogue, and lists its families in `select`. */
export async function loadCatalogue(key, select) {
  const { families, priors } = await get("v1/families", key);
  const groups = Object.entries(Object.groupBy(families, ({ kind }) => kind)).map(
    ([label, group]) =>
      html(
        "optgroup",
        { label },
        group.map(({ name }) => new Option(name, name)),
      ),
  );
  select.replaceChildren(...groups);
  return { families: new Map(families.map((family) => [family.name, family])), priors };
}

/** The parameters that take a prior, each with the priors that it takes. */
export function parametersOf(catalogue, family, regresses) {
  const parameter = (name, fixable, kind = "parameter") => {
    const priors = catalogue.priors.filter(({ applies_to }) => applies_to === kind);
    return { name, fixable, priors: priors.sort((a, b) => a.name.localeCompare(b.name)) };
  };
  if (family.name === "categorical") {
    return [regresses ? parameter("coef", false) : parameter("p", false, "categorical")];
  }
  return family.parameters.flatMap(({ name }) =>
    regresses && name === family.regression.replaces
      ? [parameter("intercept", true), parameter("coef", false)]
      : parameter(name, true),
  );
}
