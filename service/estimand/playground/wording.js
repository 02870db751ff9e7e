// The service writes for programs: it names fields, paths and flags. This says the same in the
// page's words, and turns each way out that the page has into a button.

import { labelsOf } from "./proposal.js";
import { isList } from "./source.js";

const FIELDS = {
  categories: "the order",
  clusters: "clusters",
  fixed: "known values",
  interval_method: "the interval method",
  observations: "the observations",
  random: "the random effects",
  right_censored: "the censored rows",
  std_errors: "standard errors",
  success: "“Success is”",
  weights: "row frequencies",
};
const ENDPOINTS = { select: "“Rank families”", mle: "MLE", map: "MAP", bayes: "Bayes" };

const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

const remedy = (label, values) => ({ label, values });

/** Gives the column that a message is about a further key. */
const withKey = (label, keys, { column, form }) =>
  column ? [remedy(label, { columns: new Map(form.stated.columns).set(column.name, keys) })] : [];

/** Each is a phrase, what the page says in its place, and the buttons that go with it. */
const PHRASES = [
  [
    /; state the decimal mark in the form.*/,
    ". Which mark do these numbers use?",
    () => [remedy("Decimal point", { decimal: "." }), remedy("Decimal comma", { decimal: "," })],
  ],
  [
    /; delete such rows, or send -F totals.*/,
    "",
    () => [
      remedy("Leave totals out", { totals: "skip" }),
      remedy("They are data", { totals: "keep" }),
    ],
  ],
  [
    /; if it parts columns, send -F delimiter=,/,
    "",
    () => [remedy("It parts columns", { delimiter: "," })],
  ],
  [
    /; send -F delimiter=none for the first, or -F delimiter=space/,
    "",
    () => [
      remedy("One number", { delimiter: "none" }),
      remedy("A name and a value", { delimiter: "space" }),
    ],
  ],
  [/, as -F encoding=\S+ does/, " under “How to read it”"],
  [
    /is null; give a value, or set drop_missing to true/,
    "is blank",
    () => [remedy("Drop such rows", { drop_missing: true })],
  ],
  [
    /; to read (10% as 0.1|it as seconds), name the column as \{.*?\}/,
    "",
    (about, [, how]) => withKey(`Read ${how}`, { as: "number" }, about),
  ],
  [
    /; for labels, name the column as \{.*?\}/,
    "",
    (about) =>
      about.column === about.form.outcome ? [] : withKey("Read as text", { as: "text" }, about),
  ],
  [
    /, or list both under `levels` or `categories`/,
    "",
    (about) => withKey("They are different", { levels: labelsOf(about.column) }, about),
  ],
  [/, or leave the field out/, ""],
  [/, or list its `levels`/, ", or tick “as text”"],
  [
    /(; if the zeros are real,|:) add "zeros": "\w+"( or "\w+")?/,
    "",
    ({ form }) =>
      "zeros" in form.values && !form.values.zeros
        ? [remedy("Give zeros their own share", { zeros: "hurdle" })]
        : [],
  ],
  [
    /: add "components": (\d+)/,
    "",
    ({ form }, [, components]) =>
      "components" in form.values ? [remedy(`Fit ${components} components`, { components })] : [],
  ],
  [
    /Try (\w+_binomial)(?:, or `robust` under \/v1\/mle)?/,
    "Try $1",
    ({ form }, [, family]) =>
      form.offers.family?.includes(family) ? [remedy(`Use ${family}`, { family })] : [],
  ],
  [
    / \(\/v1\/select ranks them\)/,
    "",
    ({ form }) =>
      form.family && !form.values.random ? [remedy("Rank families", { task: "rank" })] : [],
  ],
  [/^\/zeros:? needs (.*); remove it, or choose another family/, "A share of zeros needs $1"],
  [/^(In groups .*?\.) ('.*?'): /, "$1 For $2: "],
  [/, give them `shared` parameters/, ""],
  [/: send shares or survey weights as `sampling_weights`/, ""],
  [/ \(and \d+ more under `errors`\)/, ""],
  [/^\/\S*: /, ""],
  [/^\/\S*\/(\d+) (?=is )/, (_, row) => `row ${Number(row) + 1} `],
  [/^\/(\w+)\S* (?=is |needs |cannot |must |only )/, "`$1` "],
  [/^\/\S+ /, ""],
];

/** `{text, remedies}` for a message of the service. `form` is the settled form that it is about. */
export function reword(message, form) {
  const column = form.table?.columns.find(({ name }) => message.includes(`column '${name}'`));
  const remedies = [];
  let text = message;
  for (const [phrase, replacement, remediesOf] of PHRASES) {
    const match = text.match(phrase);
    if (match) remedies.push(...(remediesOf?.({ column, form }, match) ?? []));
    text = text.replace(phrase, replacement);
  }
  if (form.table && isList(form.table)) {
    text = text.replace(/column 'column 1', line (\d+)/, (_, line) => `value ${line - 1}`);
  }
  text = text
    .replace(/`(\w+)`/g, (_, field) => FIELDS[field] ?? field.replaceAll("_", " "))
    .replace(/\/v1\/(\w+)/g, (path, name) => ENDPOINTS[name] ?? path)
    .replace(/^(column|line|value|row|the|is|must|no)\b/, capitalised);
  return { text: /[.?]$/.test(text) ? text : `${text}.`, remedies };
}
