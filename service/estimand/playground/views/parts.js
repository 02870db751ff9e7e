// Pieces that the views share.

import { html } from "../dom.js";
import * as format from "../format.js";

export const SERIES_TONES = ["first", "second", "third", "fourth", "fifth", "sixth"];

/** `aside` stands beside the title: a legend, or a line of facts. */
export const card = (title, aside, ...content) =>
  html(
    "section",
    { class: "card" },
    html("div", { class: "beside" }, html("h2", {}, title), aside),
    content,
  );

export const hint = (text) => html("p", { class: "hint" }, text);

export const notice = (kind, title, ...content) =>
  html("div", { class: `notice ${kind}` }, html("strong", {}, title), " ", content);

export function table(name, headings, rows) {
  const head = html(
    "tr",
    {},
    headings.map((heading) => html("th", { scope: "col" }, heading)),
  );
  const body = rows.map(([first, ...rest]) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, first),
      rest.map((cell) => html("td", {}, cell)),
    ),
  );
  const whole = html(
    "table",
    { "aria-label": name },
    html("thead", {}, head),
    html("tbody", {}, body),
  );
  return html("div", { class: "scroller" }, whole);
}

/** A value with a quieter line below it. */
export const stacked = (main, below) => [html("b", {}, main), html("small", {}, below)];

/** The value to show for a point estimate or a posterior, whose mean may not exist. */
export const centre = (summary) => summary.estimate ?? summary.mean ?? summary.median;

export function estimate(summary) {
  const value = format.number(centre(summary), summary.interval);
  const isMedian = summary.mean == null && summary.median != null;
  return stacked(isMedian ? `${value} (median)` : value, format.interval(summary.interval));
}

export function share(value) {
  const bar = html("i");
  bar.style.width = `${100 * value}%`;
  return html("span", { class: "share" }, html("span", {}, bar), format.probability(value));
}

/** Each parameter's name and curves, less those that repeat another under its alias. */
export function curvesOf(result, family) {
  const aliases = family.parameters.map(({ alias }) => alias);
  const curves = Object.entries(result?.curves?.parameters ?? {});
  return curves.filter(([name]) => !aliases.includes(name));
}

export function rowsUsed({ n, n_censored, n_dropped }) {
  const facts = [`n = ${format.count(n)}`];
  if (n_censored) facts.push(`${format.count(n_censored)} censored`);
  if (n_dropped) facts.push(`${format.count(n_dropped)} dropped`);
  return facts.join(", ");
}

export const warnings = (messages) =>
  [...new Set(messages)].map((message) => notice("warning", "Warning:", message));

/** Says so where a plot or table shows only the first `shown` of `total`. */
export const onlyFirst = (shown, total, noun) =>
  total > shown && hint(`The first ${shown} of ${format.plural(total, noun)} are shown.`);
