// A table that sorts by any column, and grows on request until it holds every row.

import { button, html } from "../dom.js";
import * as format from "../format.js";
import { table } from "./parts.js";

const ROWS_AT_ONCE = 500;
const byText = new Intl.Collator(undefined, { numeric: true }).compare;

/** `columns` are `{heading, key, cell}`, the last two functions of an item. `order` is the first. */
export function sortableTable(name, columns, items, order) {
  const holder = html("div");
  let shown = ROWS_AT_ONCE;

  function sortBy(column) {
    const descending = column === order.column ? !order.descending : column !== columns[0];
    order = { column, descending };
    draw();
    holder.querySelector("[aria-sort] button").focus();
  }

  function showMore() {
    const { scrollTop } = holder.firstChild;
    shown *= 2;
    draw();
    holder.firstChild.scrollTop = scrollTop;
  }

  function draw() {
    const headings = columns.map((each) =>
      button(each.heading, () => sortBy(each), { class: "link" }),
    );
    const rows = sorted(items, order).slice(0, shown);
    const element = table(
      name,
      headings,
      rows.map((item) => columns.map(({ cell }) => cell(item))),
    );
    element.classList.add("tall");
    const direction = order.descending ? "descending" : "ascending";
    headings[columns.indexOf(order.column)].parentElement.setAttribute("aria-sort", direction);
    const rest = items.length - rows.length;
    holder.replaceChildren(
      element,
      rest ? button(`Show more: ${format.count(rest)} left`, showMore) : "",
    );
  }

  draw();
  return holder;
}

/** Items with no value come last, in either direction. */
export function sorted(items, { column: { key }, descending }) {
  const compare = (a, b) => (typeof a === "string" ? byText(a, b) : a - b);
  const known = items.filter((item) => key(item) != null);
  known.sort((a, b) => (descending ? -1 : 1) * compare(key(a), key(b)));
  return [...known, ...items.filter((item) => key(item) == null)];
}
