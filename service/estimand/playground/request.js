// The request that a settled form spells out, or the question that it still leaves open.

import { takesLabels } from "./catalogue.js";
import * as format from "./format.js";
import { Mistake } from "./mistake.js";
import { readPriors } from "./priors.js";
import { isLabelled, labelsOf } from "./proposal.js";
import { readingOptions } from "./source.js";
import { readNumber } from "./typed.js";

const PATHS = { estimate: "v1/estimate", rank: "v1/select", compare: "v1/groups/bayes" };
// Curves are found one group at a time, and more than this many would hide each other.
const MOST_GROUPS_WITH_CURVES = 12;

export function requestOf(form, data) {
  refuseOpenQuestions(form);
  const { values, stated } = form;
  const given = (name) => (values[name]?.trim ? values[name].trim() : values[name]) || undefined;
  const column = (name, keys) => {
    const all = { ...stated.columns?.get(name), ...keys };
    return name && Object.keys(all).length ? { column: name, ...all } : name || undefined;
  };
  const components = Number(values.components ?? 1);
  const upTo = (length) => Array.from({ length }, (_, place) => place + 1);
  const body = {
    family: given("family"),
    observations: column(values.observations, values.blanks === "zero" && { blank: 0 }),
    histogram: form.isHistogram
      ? {
          upper: column(values.edges),
          counts: column(values.counts),
          cumulative: values.layout === "cumulative",
        }
      : undefined,
    success: given("success"),
    categories: given("categories")?.split(/\s*<\s*/),
    trials:
      "trials_each" in values ? readNumber(values.trials_each, "/trials") : column(values.trials),
    exposure: column(values.exposure),
    weights: column(values.weights),
    right_censored: column(values.censored, { equals: values.equals }),
    predictors: values.predictors?.length
      ? values.predictors.map((name) => column(name))
      : undefined,
    link: given("link"),
    random: values.random
      ? {
          [values.random]: {
            labels: column(values.random),
            slopes: values.slope ? [values.slope] : undefined,
          },
        }
      : undefined,
    random_effects: values.random ? true : undefined,
    zeros: given("zeros"),
    components: components > 1 ? (form.family ? components : upTo(components)) : undefined,
    drop_missing: values.drop_missing || values.blanks === "drop" || undefined,
    ...readPriors(),
    derived: given("derived") && { [given("derived")]: given("derived") },
    criterion: given("criterion"),
    interval_method: values.interval_method === "auto" ? undefined : values.interval_method,
    level: Number(values.level),
    curves: !(form.nGroups > MOST_GROUPS_WITH_CURVES),
  };
  if (values.task === "compare") {
    const quantity = given("quantity") ?? "mean()";
    Object.assign(body, {
      groups: column(values.groups),
      compare: { quantity, goal: values.goal, baseline: values.baseline || undefined },
      derived: { compared: quantity },
      pooling: values.pooling ? "partial" : undefined,
    });
  }
  return { path: PATHS[values.task], table: data, options: readingOptions(values), body };
}

function refuseOpenQuestions({ values, table, outcome, family }) {
  if (!table.rows || !outcome) {
    const message = "This was read as a line of column names, with no rows under it.";
    throw new Mistake("data", `${message} If these are values, put each on a line of its own.`);
  }
  if (values.task === "compare" && !("groups" in values)) {
    throw new Mistake(
      "data",
      "Comparing needs a table, with a column that names each row's group.",
    );
  }
  if (values.groups === "") {
    throw new Mistake("/groups", "Choose the column that names each row's group.");
  }
  if (family && isLabelled(outcome) && !takesLabels(family)) {
    const suited = outcome.n_labels > 2 ? "categorical" : "bernoulli";
    throw new Mistake(
      "/family",
      `“${outcome.name}” holds labels, and ${family.name} needs numbers.`,
      [{ label: `Use ${suited}`, values: { family: suited } }],
    );
  }
  if (values.blanks === "") {
    const share = `${format.count(outcome.blanks)} of ${format.plural(table.rows, "row")}`;
    throw new Mistake("blanks", `“${outcome.name}” is blank in ${share}. What does a blank mean?`, [
      { label: "Count blanks as 0", values: { blanks: "zero" } },
      { label: "Drop such rows", values: { blanks: "drop" } },
    ]);
  }
  if (values.equals === "") {
    const message = "Choose the label of the rows whose true value is above the one recorded.";
    throw new Mistake("/right_censored/equals", message);
  }
  if (values.categories?.trim() === "") {
    const listed = labelsOf(outcome).join(", ");
    throw new Mistake("/categories", `Put these in order, with < between them: ${listed}.`);
  }
}
