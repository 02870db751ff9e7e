// What GET /v1/families says can be chosen.

import { get } from "./client.js";

const POOLED = ["bernoulli", "binomial", "poisson", "normal"];

export async function loadCatalogue(key) {
  const { families, priors } = await get("v1/families", key);
  return { families: new Map(families.map((family) => [family.name, family])), priors };
}

export const pools = ({ name }) => POOLED.includes(name);

/** Its outcomes are not numbers, even where they are written as numbers. */
export const hasLevelsOnly = ({ name }) => name === "categorical" || name === "ordinal";

export const takesLabels = (family) => hasLevelsOnly(family) || family.name === "bernoulli";

export const isPositive = ({ support }) => /^(x [>≥] 0|0 < x)/.test(support);

/** The parameters of a settled form that take a prior, each with the priors that it takes. */
export function parametersOf(catalogue, { family, regresses, values }) {
  const parameter = (name, fixable, kind = "parameter") => {
    const priors = catalogue.priors.filter(({ applies_to }) => applies_to === kind);
    return { name, fixable, priors: priors.sort((a, b) => a.name.localeCompare(b.name)) };
  };
  const slopes = values.predictors?.length ? [parameter("coef", false)] : [];
  if (family.name === "categorical" && !regresses) return [parameter("p", false, "categorical")];
  if (hasLevelsOnly(family)) return slopes;
  const own = family.parameters.flatMap(({ name }) =>
    regresses && name === family.regression.replaces
      ? [parameter("intercept", true), ...slopes]
      : parameter(name, !(values.components > 1)),
  );
  if (values.zeros) own.push(parameter("p_zero", true));
  if (values.random) own.push(parameter(`${values.random}.sd`, false));
  return own;
}
