// Which controls apply, and the request that they spell out. A hidden control says nothing.

import { parametersOf } from "./catalogue.js";
import { byId, html, offer } from "./dom.js";
import { Mistake } from "./mistake.js";
import { readPriors, showPriors } from "./priors.js";
import * as source from "./source.js";
import { readNumber } from "./values.js";

const PATHS = { estimate: "v1/estimate", rank: "v1/select", compare: "v1/groups/bayes" };
const OPTIONAL_COLUMNS = {
  trials: "the same in each row",
  exposure: "none",
  groups: "choose a column",
  censored: "none",
  weights: "none",
};
const ROW_NUMBER = /^(#|id|no\.?|index|row|.*[ _]id)$/i;

export const fields = byId("form").elements;

const holderOf = (name) => fields[name].closest("label");
const given = (name) =>
  holderOf(name).hidden ? undefined : fields[name].value.trim() || undefined;
const predictorBoxes = () => [...byId("predictors").querySelectorAll("input")];
const predictors = () =>
  byId("predictors-field").hidden
    ? []
    : predictorBoxes().flatMap((box) => (box.checked ? box.value : []));

/** Give values to controls, by name. */
export function fill(values) {
  for (const [name, value] of Object.entries(values)) {
    const control = fields[name];
    const lacksIt = control.options && ![...control.options].some((each) => each.value === value);
    if (lacksIt) control.add(new Option(value, value));
    control[control.type === "checkbox" ? "checked" : "value"] = value;
  }
}

export function choosePredictors(names) {
  for (const box of predictorBoxes()) box.checked = names.includes(box.value);
}

function offerColumns({ names, numeric }) {
  const isNew = !names.includes(fields.observations.value);
  offer(fields.observations, names);
  if (isNew) fields.observations.value = numeric.find((name) => !ROW_NUMBER.test(name)) ?? names[0];
  for (const [name, none] of Object.entries(OPTIONAL_COLUMNS)) offer(fields[name], names, none);
}

function offerPredictors(names) {
  const boxes = predictorBoxes();
  if (JSON.stringify(boxes.map((box) => box.value)) === JSON.stringify(names)) return;
  const checked = boxes.filter((box) => box.checked).map((box) => box.value);
  const box = (value) =>
    html("label", { class: "check" }, html("input", { type: "checkbox", value }), value);
  byId("predictors").replaceChildren(...names.map(box));
  choosePredictors(checked);
}

/** Show what applies to the data, the question and the family. Returns the table's header. */
export function arrange(catalogue) {
  const header = source.header();
  if (header) offerColumns(header);
  const task = fields.task.value;
  const family = task === "rank" ? null : catalogue.families.get(fields.family.value);
  const [hasColumns, compares] = [header?.names.length > 1, task === "compare"];
  const takesTrials = family?.column === "trials";
  const censors = hasColumns && (family?.takes_censoring ?? true);
  const applies = {
    observations: header,
    family,
    criterion: !family,
    success: family?.name === "bernoulli",
    trials: hasColumns && takesTrials,
    trials_each: takesTrials && !(hasColumns && fields.trials.value),
    exposure: hasColumns && family?.column === "exposure",
    groups: compares && hasColumns,
    baseline: compares,
    goal: compares,
    quantity: compares,
    pooling: compares,
    censored: censors,
    equals: censors && fields.censored.value,
    weights: hasColumns,
    derived: task === "estimate",
  };
  for (const [name, shown] of Object.entries(applies)) holderOf(name).hidden = !shown;

  const taken = ["observations", ...Object.keys(OPTIONAL_COLUMNS)].map(given);
  const free = (header?.names ?? []).filter((name) => !taken.includes(name));
  offerPredictors(free);
  byId("predictors-field").hidden =
    !free.length || compares || Boolean(family && !family.regression);
  const regresses = predictors().length > 0;
  offer(fields.link, family?.regression?.links ?? []);
  holderOf("link").hidden = !regresses || fields.link.length < 2;

  byId("density").textContent = family && `f(x) = ${family.density}`;
  byId("density").hidden = !family;
  // Under pooling the priors are the population's, and keep their defaults.
  byId("priors-field").hidden = !family || isPooled();
  if (family) showPriors(family.name, parametersOf(catalogue, family, regresses));
  return header;
}

const isPooled = () => given("pooling") && fields.pooling.checked;

export async function readRequest(header) {
  const task = fields.task.value;
  const { table, values } = await source.read(header, given("family"));
  const [censored, equals, derived] = ["censored", "equals", "derived"].map(given);
  const body = {
    family: given("family"),
    observations: values ?? given("observations"),
    success: given("success"),
    trials: holderOf("trials_each").hidden
      ? given("trials")
      : readNumber(fields.trials_each.value, "/trials"),
    exposure: given("exposure"),
    weights: given("weights"),
    right_censored: equals ? { column: censored, equals } : censored,
    predictors: predictors().length ? predictors() : undefined,
    link: given("link"),
    drop_missing: fields.drop_missing.checked || undefined,
    ...(byId("priors-field").hidden ? {} : readPriors()),
    derived: derived && { [derived]: derived },
    ...(task === "compare" ? readComparison(header) : {}),
    criterion: given("criterion"),
    level: Number(fields.level.value),
    curves: true,
  };
  return { task, path: PATHS[task], body, table, decimal: fields.decimal.value };
}

function readComparison(header) {
  if (!(header?.names.length > 1)) {
    throw new Mistake(
      "data",
      "Comparing needs a table, with a column that names each row's group.",
    );
  }
  if (!given("groups"))
    throw new Mistake("/groups", "Choose the column that names each row's group.");
  const quantity = given("quantity") ?? fields.quantity.placeholder;
  return {
    groups: given("groups"),
    compare: { quantity, goal: given("goal"), baseline: fields.baseline.value || undefined },
    derived: { compared: quantity },
    pooling: isPooled() ? "partial" : undefined,
  };
}
