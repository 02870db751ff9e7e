// Pieces that the views share.

import { button, html } from "../dom.js";
import * as format from "../format.js";
import { reword } from "../wording.js";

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

/** Such as `variance`, or a component's `variance[2]`, beside `sigma`. */
export const isAlias = (name, family) =>
  family.parameters.some(({ alias }) => alias === name.replace(/\[\d+\]$/, ""));

/** Each parameter's name and curves, less those that repeat another under its alias. */
export function curvesOf(result, family) {
  const curves = Object.entries(result?.curves?.parameters ?? {});
  return curves.filter(([name]) => !isAlias(name, family));
}

export function rowsUsed({ n, n_censored, n_dropped }) {
  const facts = [`n = ${format.count(n)}`];
  if (n_censored) facts.push(`${format.count(n_censored)} censored`);
  if (n_dropped) facts.push(`${format.count(n_dropped)} dropped`);
  return facts.join(", ");
}

export const remedyButtons = (remedies, apply) =>
  remedies.length > 0 &&
  html(
    "div",
    { class: "remedies" },
    remedies.map(({ label, values }) => button(label, () => apply(values))),
  );

/** A message of the service, in the page's words and with its ways out. */
export function message(kind, title, original, { form, apply }) {
  const { text, remedies } = reword(original, form);
  return notice(kind, title, text, remedyButtons(remedies, apply));
}

/** One of each code: the methods of one request find the same faults, in nearly the same words. */
export const warnings = (found, context, title = "Warning:") =>
  [...Map.groupBy(found, ({ code }) => code).values()].map((alike) =>
    message("warning", title, alike.at(-1).message, context),
  );

export function modelName(family, { components, zeros }) {
  const mixed = components > 1 ? `${components} × ${family}` : family;
  return zeros ? `${zeros === "hurdle" ? "hurdle" : "zero-inflated"} ${mixed}` : mixed;
}

/** Says so where a plot or table shows only the first `shown` of `total`. */
export const onlyFirst = (shown, total, noun) =>
  total > shown && hint(`The first ${shown} of ${format.plural(total, noun)} are shown.`);
