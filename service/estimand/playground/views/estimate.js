// The reply of /v1/estimate: three methods side by side.

import { html } from "../dom.js";
import * as format from "../format.js";
import { chart, forest, legend } from "../plot.js";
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
const MOST_CURVES = 12;
const MOST_INTERVALS = 60;

export function estimateView(reply, context) {
  const methods = METHODS.map((method) => ({ ...method, result: reply[method.key] }));
  const answered = methods.filter(({ result }) => !result.error);
  const refused = methods.filter(({ result }) => result.error);
  const refusals = [...Map.groupBy(refused, ({ result }) => result.error.detail)].map(
    ([detail, group]) =>
      parts.notice(
        "failure",
        `No ${group.map(({ label }) => label).join(" or ")} estimate:`,
        detail,
      ),
  );
  if (!answered.length) return refusals;
  const fullest = answered.at(-1);
  const criticisms = answered.flatMap(({ result }) => result.warnings.map((each) => each.message));
  return [
    parts.card(
      "Estimates",
      parts.hint(
        `${fullest.result.family}, ${parts.rowsUsed(fullest.result)}, ${context.level} intervals`,
      ),
      estimates(methods, fullest.result),
      refusals,
      parts.warnings(criticisms),
    ),
    intervals(answered, "coef[", { heading: "Coefficients", title: "coefficient", reference: 0 }),
    intervals(answered, "p[", { heading: "Probabilities", title: "probability" }),
    parameterCurves(fullest.result, context),
    fit(fullest, context),
  ];
}

function estimates(methods, fullest) {
  const headings = methods.map(({ label, tone, meaning }) =>
    html("span", { class: `method ${tone}` }, parts.stacked(label, meaning)),
  );
  const rows = ["parameters", "derived"].flatMap((kind) =>
    Object.keys(fullest[kind] ?? {}).map((name) => [
      name,
      ...methods.map(({ result }) =>
        result[kind]?.[name] ? parts.estimate(result[kind][name]) : "–",
      ),
    ]),
  );
  rows.push(["", ...methods.map(({ result }) => html("small", {}, footnote(result)))]);
  const element = parts.table("Estimates", ["Parameter", ...headings], rows);
  element.classList.add("methods");
  return element;
}

function footnote(result) {
  if (result.error) return "";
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

function parameterCurves(result, { family }) {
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

function fit({ result, label, tone }, { level, observed, family }) {
  const curve = result.curves?.fit;
  if (!curve) return null;
  return dataAgainstFit({
    result,
    fits: [{ label: `${label} fit`, tone, curve }],
    title: observed,
    whole: family.kind === "discrete",
    band: `${level} band`,
  });
}
