// A regression's coefficients: a plot for each predictor, on a scale of its own.

import { html } from "../dom.js";
import * as format from "../format.js";
import { legend } from "../plots/chart.js";
import { forest } from "../plots/forest.js";
import * as parts from "./parts.js";

const MOST_PREDICTORS = 24;

/** Each predictor's `{name, first, step, terms}`, and each term's `{parameter, label, meaning}`. */
export function predictorsOf(result, { form }) {
  const predictors = (form.values.predictors ?? []).map((name) => {
    const levels = result.levels && Object.hasOwn(result.levels, name) && result.levels[name];
    if (levels) {
      const [first, ...others] = levels;
      const term = (level) => ({
        parameter: `coef[${name}=${level}]`,
        label: level,
        meaning: `${level} against ${first}`,
      });
      return { name, first, step: 1, terms: others.map(term) };
    }
    const step = roundStep(form.table.columns.find((column) => column.name === name));
    return { name, step, terms: [{ parameter: `coef[${name}]`, label: "", meaning: "per unit" }] };
  });
  return predictors.filter(({ terms }) =>
    terms.every(({ parameter }) => result.parameters[parameter]),
  );
}

/** A power of ten that the predictor's range holds between 2 and 20 times; 1 for a flag. */
function roundStep({ minimum, maximum, whole }) {
  const step = 10 ** Math.floor(Math.log10((maximum - minimum) / 2));
  return step > 0 ? Math.max(step, whole ? 1 : 0) : 1;
}

/** What exp(coefficient) multiplies, or undefined where coefficients add. */
function multiplied(answered, { form: { family, values }, observed }) {
  const hasRatios = answered.some(({ result }) =>
    Object.values(result.parameters).some(({ ratio }) => ratio != null),
  );
  const link = values.link ?? family.regression.links[0];
  if (link === "logit") return "odds";
  return link === "log" || hasRatios || family.name === "lognormal" ? observed : undefined;
}

export function coefficientsCard(answered, context) {
  const predictors = predictorsOf(answered[0].result, context);
  if (!predictors.length) return null;
  const { family, values } = context.form;
  const target = multiplied(answered, context);
  const link = values.link ?? family.regression.links[0];
  const added = link === "identity" ? context.observed : link;
  const title = target ? `× ${target}` : `change in ${added}`;
  const plots = predictors.slice(0, MOST_PREDICTORS).map(({ name, first, step, terms }) => {
    const effect = (value) =>
      value == null ? null : target ? Math.exp(step * value) : step * value;
    const rows = terms.map(({ parameter, label }) => ({
      label,
      marks: answered.map(({ tone, result: { parameters } }) => ({
        tone,
        value: effect(parts.centre(parameters[parameter])),
        interval: parameters[parameter].interval?.map(effect),
      })),
    }));
    const reference = effect(0);
    const [{ value, interval }] = rows[0]?.marks ?? [{}];
    const size = `${target ? "× " : ""}${format.number(value, interval)} by ${answered[0].label}`;
    const rise = format.toPlace(step, Math.round(Math.log10(step)));
    const caption =
      first === undefined ? `${name}, up by ${rise}: ${size}` : `${name}, against ${first}`;
    if (first !== undefined)
      rows.unshift({ label: first, marks: [{ tone: "prior", value: reference }] });
    const plot = forest({
      description: `Effect of ${name}`,
      title,
      rows,
      reference,
      log: Boolean(target),
    });
    return html("figure", {}, html("figcaption", {}, caption), plot);
  });
  return parts.card(
    "Effects of the predictors",
    legend(answered.map((method) => ({ ...method, kind: "span" }))),
    html("div", { class: "plots" }, plots),
    parts.onlyFirst(MOST_PREDICTORS, predictors.length, "predictor"),
  );
}
