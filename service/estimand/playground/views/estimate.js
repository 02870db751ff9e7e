// The reply of /v1/estimate: three methods side by side.

import { html } from "../dom.js";
import * as format from "../format.js";
import { chart, legend } from "../plots/chart.js";
import { forest } from "../plots/forest.js";
import { coefficientsCard, predictorsOf } from "./coefficients.js";
import { effectsCards } from "./effects.js";
import { dataAgainstFit } from "./fit.js";
import * as parts from "./parts.js";

const METHODS = [
  { key: "mle", label: "MLE", tone: "second", meaning: "maximum likelihood" },
  { key: "map", label: "MAP", tone: "third", meaning: "posterior mode" },
  { key: "bayes", label: "Bayes", tone: "first", meaning: "posterior mean" },
];
const CURVES = [
  { key: "prior", label: "Prior", tone: "prior", shape: "line" },
  { key: "likelihood", label: "Likelihood", tone: "second", shape: "line" },
  { key: "posterior", label: "Posterior", tone: "first", shape: "area" },
];
const INTERVAL_METHODS = { wald: "Wald", laplace: "Laplace" };
const MOST_CURVES = 12;
const MOST_INTERVALS = 60;

export function estimateView(reply, context) {
  const methods = METHODS.map((method) => ({ ...method, result: reply[method.key] }));
  const answered = methods.filter(({ result }) => !result.error);
  const refused = methods.filter(({ result }) => result.error);
  const refusals = [...Map.groupBy(refused, ({ result }) => result.error.detail)].map(
    ([detail, group]) => {
      const title = `No ${group.map(({ label }) => label).join(" or ")} estimate:`;
      return parts.message("failure", title, detail, context);
    },
  );
  if (!answered.length) return refusals;
  const fullest = answered.at(-1);
  const model = parts.modelName(fullest.result.family, context.body);
  const first = fullest.result.categories?.[0];
  const coefficients = coefficientsCard(answered, context);
  return [
    parts.card(
      "Estimates",
      parts.hint(`${model}, ${parts.rowsUsed(fullest.result)}, ${context.level} intervals`),
      parts.warnings(
        answered.flatMap(({ result }) => result.warnings),
        context,
      ),
      estimates(methods, fullest.result, context),
      refusals,
    ),
    coefficients ??
      intervals(answered, "coef[", {
        heading: "Coefficients",
        title: first ? `change in the log odds against ${first}` : "coefficient",
        reference: 0,
      }),
    intervals(answered, "p[", { heading: "Probabilities", title: "probability" }),
    effectsCards(answered),
    fit(fullest, context),
    parameterCurves(fullest.result, context),
  ];
}

function estimates(methods, fullest, context) {
  const terms = predictorsOf(fullest, context).flatMap((predictor) => predictor.terms);
  const meanings = new Map(terms.map(({ parameter, meaning }) => [parameter, meaning]));
  // A mixture's table is long enough without each component's second name.
  const isShown = (name) => !(context.body.components && parts.isAlias(name, context.form.family));
  const headings = methods.map(({ label, tone, meaning }) =>
    html("span", { class: `method ${tone}` }, parts.stacked(label, meaning)),
  );
  const rows = ["parameters", "derived"].flatMap((kind) =>
    Object.keys(fullest[kind] ?? {})
      .filter(isShown)
      .map((name) => [
        meanings.has(name) ? parts.stacked(name, meanings.get(name)) : name,
        ...methods.map(({ result }) =>
          result[kind]?.[name] ? parts.estimate(result[kind][name]) : "–",
        ),
      ]),
  );
  const notes = (result) =>
    [intervalMethod(result), footnote(result)].map((note) => html("small", {}, note));
  rows.push(["", ...methods.map(({ result }) => !result.error && notes(result))]);
  const element = parts.table("Estimates", ["Parameter", ...headings], rows);
  element.classList.add("methods");
  return element;
}

/** Where parameters differ in method, those of all but the commonest are named. */
function intervalMethod({ parameters, derived }) {
  const named = Object.entries({ ...parameters, ...derived }).filter(
    ([, each]) => each.interval_method,
  );
  if (!named.length) return "equal-tailed intervals";
  const [[usual], ...others] = [...Map.groupBy(named, ([, each]) => each.interval_method)]
    .sort(([, a], [, b]) => b.length - a.length)
    .map(([method, group]) => [INTERVAL_METHODS[method] ?? method, group.map(([name]) => name)]);
  const exceptions = others.map(([method, names]) => `${method} for ${names.join(", ")}`);
  return [`${usual} intervals`, ...exceptions].join("; ");
}

function footnote(result) {
  if (result.method === "mle") return `log likelihood ${format.fixed(result.log_likelihood, 2)}`;
  if (result.method === "map") return `log posterior ${format.fixed(result.log_posterior, 2)}`;
  if (result.method === "conjugate") return "exact, by conjugacy";
  const least = Math.min(
    ...Object.values(result.parameters).map((each) => each.ess_bulk ?? Infinity),
  );
  return Number.isFinite(least) ? `${format.count(Math.round(least))} effective draws` : "sampled";
}

/** A forest plot of the parameters whose names start with `prefix`. */
function intervals(answered, prefix, { heading, title, reference }) {
  const names = Object.keys(answered[0].result.parameters).filter((name) =>
    name.startsWith(prefix),
  );
  if (!names.length) return null;
  const rows = names.slice(0, MOST_INTERVALS).map((name) => ({
    label: name.slice(prefix.length, -1),
    marks: answered.map(({ tone, result: { parameters } }) => ({
      tone,
      value: parts.centre(parameters[name]),
      interval: parameters[name].interval,
    })),
  }));
  return parts.card(
    heading,
    legend(answered.map((method) => ({ ...method, kind: "span" }))),
    forest({ description: `${heading}, with their intervals`, title, rows, reference }),
    parts.onlyFirst(MOST_INTERVALS, names.length, "parameter"),
  );
}

function parameterCurves(result, { form: { family } }) {
  const curves = parts.curvesOf(result, family);
  if (!curves.length) return null;
  const present = CURVES.filter(({ key }) => curves.some(([, curve]) => curve[key]));
  const plots = curves.slice(0, MOST_CURVES).map(([name, curve]) => {
    const drawn = present.filter(({ key }) => curve[key]);
    const series = drawn.map((each) => ({ ...each, x: curve.x, y: curve[each.key] }));
    // Broken lines go on top, so that they show where they coincide with the posterior.
    series.reverse();
    // A prior may be unbounded, so the other curves set the height.
    const heights = series.filter(({ key }) => key !== "prior").flatMap(({ y }) => y);
    const top = 1.08 * Math.max(...heights) || undefined;
    const description = `${drawn.map(({ label }) => label).join(", ")} of ${name}`;
    return chart({ description, title: name, series, top, height: 170 });
  });
  return parts.card(
    "Prior, likelihood and posterior",
    legend(present),
    html("div", { class: "plots" }, plots),
    parts.onlyFirst(MOST_CURVES, curves.length, "parameter"),
  );
}

function fit({ result, label, tone }, { level, observed, body, form: { family } }) {
  const curve = result.curves?.fit;
  if (!curve) return null;
  return dataAgainstFit({
    result,
    fits: [{ label: `${label} fit`, tone, curve }],
    title: observed,
    whole: family.kind === "discrete",
    hasAtom: Boolean(body.zeros),
    band: `${level} band`,
  });
}
