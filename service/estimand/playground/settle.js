// Which controls apply, what each offers, and its value: the user's, or else a proposal.

import { hasLevelsOnly, isPositive, pools, takesLabels } from "./catalogue.js";
import * as propose from "./proposal.js";
import { isCount, isFlag, isLabelled, isNumeric, labelsOf, recurs } from "./proposal.js";

// From here on, the extremes of separate fits are mostly noise.
const GROUPS_WORTH_POOLING = 20;
// A column with more labels is not a status, such as failed or running.
const MOST_STATUSES = 6;
const MOST_PREDICTORS_PROPOSED = 8;

/** The controls that have been settled so far. One that is not in `values` does not apply. */
class Settlement {
  values = {};
  offers = {};
  /** The columns in these roles, and the catalogue's entry for the family. */
  outcome;
  groups;
  family;
  /** The outcome's description, with any blanks that count as 0 among its zeros. */
  counted;
  /** At most this many, where the groups are numbers. */
  nGroups;
  isHistogram = false;
  expectsTrials = false;
  regresses = false;
  /** Whether the family is the example's, so that the example's expressions still have a meaning. */
  isAsLent = false;
  #taken = new Set();

  constructor(table, stated, lent) {
    Object.assign(this, { table, stated, lent });
  }

  /** A control that takes any value. */
  set(name, proposal = "") {
    return (this.values[name] = this.stated[name] ?? proposal);
  }

  /** A control that takes the first allowed of the stated value, the proposals and `allowed`. */
  choose(name, allowed, ...proposals) {
    this.offers[name] = allowed;
    const wishes = [this.stated[name], ...proposals, ...allowed];
    return (this.values[name] = wishes.find((value) => allowed.includes(value)));
  }

  /** The columns that have no role yet. No column takes two. */
  free(suits = () => true) {
    return this.table.columns.filter((column) => !this.#taken.has(column) && suits(column));
  }

  /** Gives a role to one of `columns`, and returns it. With no columns, the role does not apply. */
  assign(name, columns, proposal, { optional = true } = {}) {
    if (!columns.length) return undefined;
    const allowed = [...(optional ? [""] : []), ...columns.map((column) => column.name)];
    const chosen = this.choose(name, allowed, this.lent[name], proposal?.name);
    const column = columns.find((each) => each.name === chosen);
    this.#taken.add(column);
    return column;
  }

  get used() {
    return this.table.columns.filter(
      (column) => this.#taken.has(column) || this.values.predictors?.includes(column.name),
    );
  }
}

/** `table` is the service's description, or null while there is none. */
export function settle(table, catalogue, stated, lent) {
  const form = new Settlement(table && asRead(table, stated.columns), stated, lent);
  const task = form.set("task", lent.task ?? "estimate");
  settleReading(form);
  if (!table?.rows || !table.columns.length) return form;
  form.set("level", "0.95");
  settleOutcome(form, catalogue, task);
  if (task === "compare") settleGroups(form);
  if (task === "rank") settleRanking(form);
  else settleFamily(form, catalogue, task);
  settleRows(form);
  if (task === "compare") settleComparison(form);
  if (task !== "compare" && !form.isHistogram) settleRegression(form, task);
  settleComposition(form, task);
  if (task === "estimate") {
    form.set("interval_method", "auto");
    form.set("derived", form.isAsLent && !form.regresses ? lent.derived : "");
  }
  const hasBlanks = (column) =>
    column.blanks && !(column === form.outcome && "blanks" in form.values);
  if (form.values.blanks !== "drop" && (form.used.some(hasBlanks) || stated.drop_missing)) {
    form.set("drop_missing", false);
  }
  return form;
}

/** The description, with the kinds that the user has stated. */
function asRead(table, columnKeys) {
  const columns = table.columns.map((column) =>
    columnKeys?.get(column.name)?.as === "number" ? { ...column, kind: "number" } : column,
  );
  return { ...table, columns };
}

function settleReading(form) {
  const format = form.table?.format ?? "csv";
  if (format === "csv") for (const name of ["decimal", "delimiter", "encoding"]) form.set(name);
  if (format === "xlsx" || form.stated.sheet) form.set("sheet");
  if (form.table?.total_lines || form.stated.totals) form.set("totals");
}

function settleOutcome(form, catalogue, task) {
  const { columns, rows } = form.table;
  const buckets = propose.buckets(form.table);
  if (columns.filter(isNumeric).length > 1 && columns.some(isCount)) {
    form.isHistogram = form.set("layout", buckets?.layout ?? "rows") !== "rows";
  }
  const named = (name) => columns.find((column) => column.name === name);
  if (form.isHistogram) {
    const required = { optional: false };
    form.outcome = form.assign("edges", form.free(isNumeric), named(buckets?.edges), required);
    form.counted = form.outcome;
    form.assign("counts", form.free(isNumeric), form.free(isCount).at(-1), required);
    return;
  }
  const wanted = catalogue.families.get(form.stated.family ?? form.lent.family);
  const hasRowForEachGroup =
    task === "compare" && !columns.some((c) => isLabelled(c) && recurs(c, rows));
  form.expectsTrials =
    wanted?.column === "trials" || (hasRowForEachGroup && columns.some(isLabelled));
  const proposal = propose.outcome(columns, form.expectsTrials);
  const column = form.assign("observations", columns, proposal, { optional: false });
  const blanks = column.blanks && isNumeric(column) && form.set("blanks");
  form.outcome = form.counted = column;
  if (blanks === "zero") {
    const minimum = Math.min(column.minimum ?? 0, 0);
    form.counted = { ...column, minimum, zeros: column.zeros + column.blanks };
  }
}

function settleGroups(form) {
  const columns = form.free((column) => !isNumeric(column) || column.whole);
  const trials = propose.trialsFor(form.outcome, columns, false);
  const others = columns.filter((column) => column !== trials);
  form.groups = form.assign("groups", columns, propose.groups(others, form.table.rows));
}

function settleRanking(form) {
  form.set("criterion", "aic");
  const trials =
    !form.isHistogram && propose.trialsFor(form.outcome, form.free(), form.expectsTrials);
  if (trials) form.assign("trials", form.free(isCount), trials);
}

function settleFamily(form, catalogue, task) {
  const [column, { rows }] = [form.counted, form.table];
  const trials = propose.trialsFor(column, form.free(), form.expectsTrials);
  const ofKind = form.isHistogram ? "lognormal" : propose.familyOfKind(column, rows, trials);
  const lent = catalogue.families.get(form.lent.family);
  const lends = lent && task === (form.lent.task ?? "estimate") && isLikeExample(form, lent);
  const names = [...catalogue.families.keys()];
  const ofShape = propose.familyOfShape(column, rows);
  const name = form.choose("family", names, ofKind, lends && lent.name, ofShape);
  const family = (form.family = catalogue.families.get(name));
  form.isAsLent = family === lent;
  if (isLabelled(column) && name === "bernoulli") {
    form.choose("success", labelsOf(column), propose.success(column));
  }
  if (isLabelled(column) && name === "ordinal") form.set("categories");
  if (form.isHistogram) return;
  if (family.column === "trials") {
    const proposal = propose.trialsFor(column, form.free(), true);
    if (!form.assign("trials", form.free(isNumeric), proposal)) form.set("trials_each");
  }
  if (family.column === "exposure") {
    form.assign("exposure", form.free(isNumeric), propose.trialsFor(column, form.free(), false));
  }
}

/** Whether an example's continuous family suits the data: a table, with a status if it had one. */
function isLikeExample({ table: { columns }, counted, lent }, family) {
  const hasStatus = columns.some((column) => isFlag(column) || column.n_labels === 2);
  const isNamedAlike = counted.name === lent.observations;
  return (
    family.kind === "continuous" &&
    (counted.minimum > 0 || !isPositive(family)) &&
    (isNamedAlike || (lent.censored ? hasStatus : columns.length > 1))
  );
}

function settleRows(form) {
  if (form.isHistogram) return;
  if (!form.family || (form.family.takes_censoring && form.family.column !== "trials")) {
    const isStatus = (column) =>
      isFlag(column) || (isLabelled(column) && column.n_labels <= MOST_STATUSES);
    const status = form.assign("censored", form.free(isStatus));
    if (status) {
      const labels = isFlag(status) ? ["1", "0"] : labelsOf(status);
      form.choose("equals", ["", ...labels], form.lent.equals);
    }
  }
  form.assign("weights", form.free(isNumeric));
}

function settleComparison(form) {
  const { groups, family, table, lent } = form;
  form.set("goal", lent.goal ?? "max");
  form.set("quantity", form.isAsLent ? lent.quantity : "");
  if (!groups) return;
  form.nGroups = groups.n_labels ?? Math.min(groups.maximum - groups.minimum + 1, table.rows);
  // A description lists only the commonest labels, and none for numbers. A reply lists them all.
  const listed = labelsOf(groups);
  const unlisted =
    listed.length === groups.n_labels
      ? []
      : (table.groupLabels?.get(groups.name) ?? [form.stated.baseline ?? ""]);
  const baseline = listed.includes(lent.baseline) && lent.baseline;
  form.choose("baseline", [...new Set(["", ...listed, ...unlisted])], baseline);
  if (pools(family) && form.nGroups > 2 && !form.values.censored) {
    form.set("pooling", form.nGroups >= GROUPS_WORTH_POOLING);
  }
}

function settleRegression(form, task) {
  const { family, table, stated, lent, values } = form;
  if (family && !family.regression) return;
  if (task === "estimate" && !hasLevelsOnly(family)) {
    const factors = form.free((column) => recurs(column, table.rows));
    form.assign("random", factors, lent.random && (factors.find(isLabelled) ?? factors[0]));
  }
  const free = form.free();
  if (!free.length) return;
  const among = (names) => free.filter(({ name }) => names.includes(name));
  const likely = free.filter((column) => !column.looks_like_id).slice(0, MOST_PREDICTORS_PROPOSED);
  const asLent =
    lent.predictors && (among(lent.predictors).length ? among(lent.predictors) : likely);
  const chosen = stated.predictors ? among(stated.predictors) : (asLent ?? []);
  form.offers.predictors = free;
  values.predictors = chosen.map(({ name }) => name);
  const slopes = chosen.filter((c) => isNumeric(c) && stated.columns?.get(c.name)?.as !== "text");
  if (values.random && slopes.length) {
    form.choose("slope", ["", ...slopes.map(({ name }) => name)], lent.slope);
  }
  form.regresses = chosen.length > 0;
  if (form.regresses && family?.regression.links.length > 1) {
    form.choose("link", family.regression.links);
  }
}

function settleComposition(form, task) {
  const { family, table, values, lent } = form;
  const column = form.counted;
  form.regresses ||= Boolean(values.random);
  if (values.pooling || isLabelled(column) || (family && takesLabels(family))) return;
  const isAmount = family ? family.kind === "continuous" : propose.isAmount(column);
  const allowsZeros = !family || !isAmount || isPositive(family);
  if (column.zeros && column.minimum === 0 && allowsZeros && !form.isHistogram) {
    const kinds = ["", "hurdle", ...(isAmount ? [] : ["inflated"])];
    form.choose("zeros", kinds, isAmount && propose.hasManyZeros(column, table.rows) && "hurdle");
  }
  if (!form.regresses) {
    const isLent = form.isAsLent && task === (lent.task ?? "estimate");
    form.set("components", (isLent && lent.components) || "1");
  }
}
