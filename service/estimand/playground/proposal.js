// First guesses at a model, from the service's description of the columns. The form shows each one.

const startingWith = (stems) => new RegExp(`(^|[^a-z])(${stems.replaceAll(" ", "|")})`, "i");
const TRIALS_NAME = startingWith(
  "visitor session users trials request attempt impression views sent n$",
);
const GROUP_NAME = startingWith("variant variation group arm$ treatment version condition cohort");
const EDGE_NAME = /^le$|upper|up.to/i;
const SUCCESS_LABEL = /^(y|yes|true|1|h|heads?|success|pass(ed)?|won|converted)$/i;
// Fewer zeros than this may be small values, rounded; more are a kind of row of their own.
const MANY_ZEROS = 0.05;
// Whole numbers that are typically larger, such as prices, are taken for amounts and not counts.
const LARGEST_TYPICAL_COUNT = 10;
// Below this, rows show neither skew nor overdispersion reliably.
const ENOUGH_ROWS = 20;
// A normal sample reaches about as far above its median as below; this much further is skew.
const SKEWED_REACH = 4;

export const labelsOf = (column) => Object.keys(column?.labels ?? {});

/** Numbers, even where their decimal mark is still in doubt. */
export const isNumeric = ({ kind, ambiguity }) =>
  kind === "number" || ambiguity?.code === "decimal";

/** Words, and not numbers with a fault among them. */
export const isLabelled = (column) => !isNumeric(column) && column.ambiguity?.code !== "kind";

export const isCount = ({ whole, minimum }) => whole && minimum >= 0;

export const isFlag = (column) => isCount(column) && column.maximum === 1;

export const hasOpenEnd = ({ minimum, maximum }) => minimum != null && maximum == null;

/** Whether a column could sort the rows into groups of more than one. */
export const recurs = (column, rows) =>
  isLabelled(column) ? column.n_labels < rows : column.whole && !column.looks_like_id;

/** The columns that may measure something, or all of them if none does. */
function measures(columns) {
  const found = columns.filter((column) => !column.looks_like_id);
  return found.length ? found : columns;
}

/** `{edges, counts, layout}`, where the table seems to be a histogram. */
export function buckets({ columns }) {
  const edges = columns.find(
    (column) => hasOpenEnd(column) || (isNumeric(column) && EDGE_NAME.test(column.name)),
  );
  const counts = columns.findLast((column) => column !== edges && isCount(column));
  if (!edges || !counts) return null;
  // Prometheus calls its edges "le", and its counts are cumulative.
  const layout = /^le$/i.test(edges.name) ? "cumulative" : "buckets";
  return { edges: edges.name, counts: counts.name, layout };
}

/** The column that `successes` could be out of. Unless `expected`, its name must suggest it. */
export function trialsFor(successes, columns, expected) {
  if (!isCount(successes)) return undefined;
  const larger = columns.filter(
    (column) =>
      // As trials, 2.324 can only be thousands.
      (column.ambiguity?.code === "decimal" && TRIALS_NAME.test(column.name)) ||
      (isCount(column) &&
        !column.looks_like_id &&
        column.minimum >= successes.minimum &&
        column.maximum > successes.maximum),
  );
  const named = larger.find(({ name }) => TRIALS_NAME.test(name) && !/id$/i.test(name));
  return named ?? (expected ? larger[0] : undefined);
}

export function outcome(columns, expectsTrials) {
  const candidates = measures(columns);
  const ungrouped = candidates.filter(({ name }) => !GROUP_NAME.test(name));
  const numbers = ungrouped.filter(isNumeric);
  const successes = numbers.find((column) => trialsFor(column, columns, expectsTrials));
  const amounts = numbers.find((column) => !column.whole);
  const ordered = expectsTrials ? [successes, amounts] : [amounts, successes];
  return ordered.find(Boolean) ?? numbers.at(-1) ?? ungrouped.at(-1) ?? candidates.at(-1);
}

export function groups(columns, rows) {
  const labelled = columns.filter((column) => isLabelled(column) && column.n_labels > 1);
  return (
    columns.find(({ name }) => GROUP_NAME.test(name)) ??
    labelled.find((column) => recurs(column, rows)) ??
    labelled[0] ??
    columns.find((column) => column.looks_like_id) ??
    columns.find((column) => column.whole)
  );
}

export const isAmount = ({ whole, nonzero_median: median }) =>
  !whole || median > LARGEST_TYPICAL_COUNT;

export const hasManyZeros = ({ zeros }, rows) => zeros >= MANY_ZEROS * rows;

/** The family that the kind of outcome calls for; undefined for plain measurements. */
export function familyOfKind(column, rows, hasTrials) {
  if (isLabelled(column)) {
    const slips = column.ambiguity?.code === "spelling" ? 1 : 0;
    return column.n_labels - slips <= 2 ? "bernoulli" : "categorical";
  }
  if (hasTrials) return "binomial";
  if (isFlag(column)) return "bernoulli";
  if (column.minimum !== 0) return undefined;
  if (!isAmount(column)) {
    return rows < ENOUGH_ROWS ? "poisson" : "negative_binomial";
  }
  return hasManyZeros(column, rows) && rows >= ENOUGH_ROWS ? "lognormal" : undefined;
}

export function familyOfShape({ minimum, maximum, nonzero_median: median }, rows) {
  const isSkewed = maximum - median > SKEWED_REACH * (median - minimum);
  return minimum > 0 && rows >= ENOUGH_ROWS && isSkewed ? "lognormal" : "normal";
}

export function success(column) {
  const labels = labelsOf(column);
  return labels.find((label) => SUCCESS_LABEL.test(label)) ?? labels[0];
}
