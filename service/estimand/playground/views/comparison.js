// The reply of /v1/groups/bayes with `compare`, whose quantity is also derived as `compared`.

import { html } from "../dom.js";
import * as format from "../format.js";
import { chart, legend } from "../plots/chart.js";
import { forest } from "../plots/forest.js";
import * as parts from "./parts.js";
import { sortableTable, sorted } from "./sortable.js";

const MOST_LABELS_NAMED = 10;

const estimateOf = ({ compared }) => parts.centre(compared);
const extreme = (goal) => (goal === "max" ? "largest" : "smallest");

export function comparisonView(reply, context) {
  const { compare } = context.body;
  const all = Object.entries(reply.groups);
  const comparison = new Map(Object.entries(reply.comparison ?? {}));
  const fitted = all.filter(([, result]) => !result.error);
  // A mean and a median must not be ranked together, so where one mean is lacking all go.
  const hasMeans = fitted.every(([, { derived }]) => derived.compared.mean != null);
  const answered = fitted.map(([label, result]) => ({
    label,
    result,
    compared: { ...result.derived.compared, ...(!hasMeans && { mean: null }) },
    ...comparison.get(label),
  }));
  const groups = sorted(answered, {
    column: { key: estimateOf },
    descending: compare.goal === "max",
  });
  const refused = refusals(all, context);
  if (!groups.length) return refused;
  const facts = [
    format.plural(groups.length, "group"),
    parts.modelName(groups[0].result.family, context.body),
    `${context.level} intervals`,
  ];
  if (context.body.pooling) facts.push("pooled");
  if (reply.n_dropped) facts.push(`${format.plural(reply.n_dropped, "row")} dropped`);
  return [
    parts.card(
      "Comparison",
      parts.hint(facts.join(", ")),
      comparison.size > 0 && verdict(groups, context),
      parts.warnings(reply.warnings ?? [], context),
      refused,
      standings(groups, context),
      otherWarnings(groups, reply.warnings ?? [], context),
    ),
    differences(groups, compare),
    posteriors(groups, context.form),
    reply.population && population(reply.population),
  ];
}

function some(labels) {
  const rest = labels.length - MOST_LABELS_NAMED;
  return labels.slice(0, MOST_LABELS_NAMED).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

function refusals(all, context) {
  const failed = all.filter(([, result]) => result.error);
  return [...Map.groupBy(failed, ([, { error }]) => error.detail)].map(([detail, alike]) => {
    const title = `No estimate for ${some(alike.map(([label]) => label))}:`;
    return parts.message("failure", title, detail, context);
  });
}

/** Those of single groups, which the service found not to bear on the verdict. */
function otherWarnings(groups, shown, context) {
  const found = groups
    .flatMap(({ label, result }) => result.warnings.map((warning) => ({ ...warning, label })))
    .filter(({ code }) => !shown.some((warning) => warning.code === code));
  return [...Map.groupBy(found, ({ code }) => code).values()].map(([first, ...others]) => {
    const also = others.length ? ` (and likewise ${some(others.map(({ label }) => label))})` : "";
    return parts.message("warning", `Warning for ${first.label}${also}:`, first.message, context);
  });
}

/** mean() is that of one trial, or of one unit of exposure. */
function meanInWords({ body: { trials, exposure, success }, observed }) {
  if (success) return `share of “${success}”`;
  return trials || exposure ? `rate of ${observed}` : `mean ${observed}`;
}

function verdict(groups, context) {
  const { compare } = context.body;
  const { goal } = compare;
  const quantity = compare.quantity === "mean()" ? meanInWords(context) : compare.quantity;
  const best = groups.reduce((a, b) => (b.probability_best > a.probability_best ? b : a));
  const claim = ` is likeliest to have the ${extreme(goal)} ${quantity}, at `;
  const probability = html("b", {}, format.probability(best.probability_best));
  return html("p", { class: "verdict" }, html("b", {}, best.label), claim, probability, ".");
}

function standings(groups, { body: { compare } }) {
  const { quantity, baseline, goal } = compare;
  const plain = (heading, key, show) => ({ heading, key, cell: (group) => show(key(group)) });
  const estimate = {
    heading: quantity,
    key: estimateOf,
    cell: ({ compared }) => parts.estimate(compared),
  };
  const columns = [
    plain(
      "Group",
      ({ label }) => label,
      (label) => parts.stacked(label, label === baseline ? "baseline" : ""),
    ),
    groups.some(({ result }) => result.n !== 1) &&
      plain("n", ({ result }) => result.n, format.count),
    estimate,
    plain(
      `Is ${extreme(goal)}`,
      (group) => group.probability_best,
      (best) => (best == null ? "–" : parts.share(best)),
    ),
    plain("Expected loss", (group) => group.expected_loss, format.number),
  ].filter(Boolean);
  if (baseline) {
    const side = goal === "max" ? "Above" : "Below";
    columns.push(
      plain(`${side} baseline`, (group) => group.probability_beats_baseline, format.probability),
      { heading: "Lift", key: ({ lift }) => lift && parts.centre(lift), cell: liftOf },
    );
  }
  return sortableTable("Comparison", columns, groups, {
    column: estimate,
    descending: goal === "max",
  });
}

const liftOf = ({ lift }) =>
  lift
    ? parts.stacked(
        format.change(parts.centre(lift)),
        lift.interval.map(format.change).join(" to "),
      )
    : "–";

function posteriors(groups, { family }) {
  const drawn = groups
    .filter(({ result }) => result.curves)
    .slice(0, parts.SERIES_TONES.length)
    .map((group, place) => ({ ...group, tone: parts.SERIES_TONES[place] }));
  const plots = parts.curvesOf(drawn[0]?.result, family).map(([name]) => {
    const series = drawn.flatMap(({ tone, result }) => {
      const curve = result.curves.parameters[name];
      return curve?.posterior ? { shape: "area", tone, x: curve.x, y: curve.posterior } : [];
    });
    return chart({ description: `Each group's posterior of ${name}`, title: name, series });
  });
  if (!plots.length) return null;
  return parts.card(
    "Posteriors",
    legend(drawn),
    html("div", { class: "plots" }, plots),
    parts.onlyFirst(drawn.length, groups.length, "group"),
  );
}

/** Each group's difference from the baseline or, with none, its own value. */
function differences(groups, { quantity, baseline }) {
  const rows = groups.flatMap(({ label, compared, difference }, place) => {
    const summary = baseline ? difference : compared;
    if (!summary) return [];
    const tone = groups.length > parts.SERIES_TONES.length ? "first" : parts.SERIES_TONES[place];
    return { label, marks: [{ tone, value: parts.centre(summary), interval: summary.interval }] };
  });
  if (!rows.length) return null;
  const description = baseline ? `Difference from ${baseline}` : "Group by group";
  const [title, reference] = baseline ? [`difference in ${quantity}`, 0] : [quantity];
  return parts.card(description, null, forest({ description, title, rows, reference }));
}

function population(parameters) {
  const rows = Object.entries(parameters).map(([name, each]) => [name, parts.estimate(each)]);
  return parts.card(
    "Population",
    null,
    parts.table("Population", ["Parameter", "Posterior mean"], rows),
  );
}
