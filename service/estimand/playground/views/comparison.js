// The reply of /v1/groups/bayes with `compare`, whose quantity is also derived as `compared`.

import { html } from "../dom.js";
import * as format from "../format.js";
import { chart, forest, legend } from "../plot.js";
import * as parts from "./parts.js";

const MOST_GROUPS = 60;

export function comparisonView(reply, context) {
  const all = Object.entries(reply.groups);
  const comparison = new Map(Object.entries(reply.comparison ?? {}));
  const groups = all
    .filter(([, result]) => !result.error)
    .map(([label, result]) => ({ label, result, ...comparison.get(label) }))
    .sort((a, b) => b.probability_best - a.probability_best);
  const refusals = all
    .filter(([, result]) => result.error)
    .slice(0, MOST_GROUPS)
    .map(([label, { error }]) =>
      parts.notice("failure", `No estimate for ${label}:`, error.detail),
    );
  if (!groups.length) return refusals;
  const shown = groups.slice(0, MOST_GROUPS);
  const dropped = reply.n_dropped ? `, ${format.plural(reply.n_dropped, "row")} dropped` : "";
  const criticisms = shown.flatMap(({ label, result }) =>
    result.warnings.map(({ message }) => `${label}: ${message}`),
  );
  return [
    parts.card(
      "Comparison",
      parts.hint(`${groups[0].result.family}, ${context.level} intervals${dropped}`),
      comparison.size > 0 && verdict(groups[0], context.body.compare),
      standings(shown, context.body.compare),
      parts.onlyFirst(MOST_GROUPS, groups.length, "group"),
      refusals,
      parts.warnings(criticisms),
    ),
    posteriors(shown, context),
    differences(shown, context.body.compare),
    reply.population && population(reply.population),
  ];
}

function verdict({ label, probability_best }, { quantity, goal }) {
  const claim = ` is likeliest to have the ${goal === "max" ? "largest" : "smallest"} ${quantity}, at `;
  const probability = html("b", {}, format.probability(probability_best));
  return html("p", { class: "verdict" }, html("b", {}, label), claim, probability, ".");
}

function standings(groups, { quantity, baseline }) {
  const headings = ["Group", quantity, "Is best", "Expected loss"];
  if (baseline) headings.push("Beats baseline", "Lift");
  const rows = groups.map((group) => {
    const { label, result, probability_best: best, lift } = group;
    const row = [
      parts.stacked(label, label === baseline ? "baseline" : ""),
      parts.estimate(result.derived.compared),
      best == null ? "–" : parts.share(best),
      format.number(group.expected_loss),
    ];
    if (!baseline) return row;
    const range = lift?.interval.map(format.change).join(" to ");
    const lifted = lift ? parts.stacked(format.change(parts.centre(lift)), range) : "–";
    return [...row, format.probability(group.probability_beats_baseline), lifted];
  });
  return parts.table("Comparison", headings, rows);
}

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
  const rows = groups.flatMap(({ label, result, difference }, place) => {
    const summary = baseline ? difference : result.derived.compared;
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
