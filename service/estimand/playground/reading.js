// Under the data: what the service found in it, and how it read each column that was used.

import { byId, html } from "./dom.js";
import { count, plural } from "./format.js";
import { isList } from "./source.js";
import { remedyButtons } from "./views/parts.js";
import { reword } from "./wording.js";

const NAMES_SHOWN = 5;

const some = (names, total = names.length) =>
  names.slice(0, NAMES_SHOWN).join(" · ") + (total > NAMES_SHOWN ? " …" : "");

/** `used` is the `table` of a reply; without one, the columns are only named. */
export function showReading(form, used, apply) {
  const { table } = form;
  if (!table) return byId("reading").replaceChildren();
  const columns = (used?.columns ?? []).map((column) =>
    html("li", {}, !isList(table) && html("b", {}, `${column.name}: `), contents(column, form)),
  );
  const doubts = doubtsOf(form, used).map((message) => {
    const { text, remedies } = reword(message, form);
    return html("li", { class: "doubt" }, text, remedyButtons(remedies, apply));
  });
  byId("reading").replaceChildren(html("li", {}, layout(table, used)), ...columns, ...doubts);
}

function layout(table, used) {
  const { rows, sheet, header_line, total_lines } = used ?? table;
  if (isList(table)) return plural(rows, "value");
  const facts = [plural(rows, "row"), plural(table.columns.length, "column")];
  if (sheet) facts.push(`sheet “${sheet}”`);
  if (header_line > 1) facts.push(`names on line ${header_line}`);
  if (used && total_lines) facts.push(`${plural(total_lines.length, "total")} left out`);
  return facts.join(", ") + (used ? "" : `: ${some(table.columns.map(({ name }) => name))}`);
}

function contents({ name, labels, n_labels, minimum, maximum, decimal, unit, blanks }, form) {
  const counted = Object.entries(labels ?? {}).map(([label, n]) =>
    n_labels < form.table.rows ? `${label} (${count(n)})` : label,
  );
  const facts = [
    labels
      ? `${plural(n_labels, "label")}, ${some(counted, n_labels)}`
      : `numbers from ${minimum} to ${maximum ?? "∞"}${unit ? ` ${unit}` : ""}`,
  ];
  if (decimal === ",") facts.push("decimal comma");
  const areZeros = form.values.blanks === "zero" && name === form.outcome.name;
  if (blanks) facts.push(`${plural(blanks, "blank")}${areZeros ? " counted as 0" : ""}`);
  return facts.join(", ");
}

/** What the service doubts, but does not refuse. */
function doubtsOf({ table, used, stated }, reply) {
  const ofTable = table.ambiguities.filter(({ code }) => code === "delimiter" && !stated.decimal);
  const misspelt = (reply ? used : []).filter(
    ({ name, ambiguity }) => ambiguity?.code === "spelling" && !stated.columns?.has(name),
  );
  const stillThere = misspelt.filter(({ name, n_labels }) =>
    reply.columns.some((column) => column.name === name && column.n_labels === n_labels),
  );
  return [
    ...ofTable.map(({ message }) => message),
    ...stillThere.map(
      ({ name, ambiguity }) => `column '${name}', line ${ambiguity.line}: ${ambiguity.message}`,
    ),
  ];
}
