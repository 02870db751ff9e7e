// Estimates with their intervals, one row above another.

import { svg } from "../dom.js";
import { AXIS_HEIGHT, CHARACTER_WIDTH, extent, longest, responsive, scale, xAxis } from "./axes.js";

// More rows than this are squeezed into a fixed height, and named only when pointed at.
const MOST_LABELLED = 30;
const COMPACT_HEIGHT = 420;

/**
 * Rows of `{label, marks}`, each mark `{tone, value, interval}`. An end that is null runs to the
 * edge. A rule is drawn at `reference`, if given.
 */
export function forest({ description, title, rows, reference, log }) {
  const values = rows.flatMap(({ marks }) =>
    marks.flatMap((m) => [m.value, ...(m.interval ?? [])]),
  );
  const [along, back] = log ? [Math.log, Math.exp] : [Number, Number];
  const [low, high] = extent([reference, ...values].filter(Number.isFinite).map(along));
  const domain = [low - (high - low) / 25, high + (high - low) / 25].map(back);
  const isCompact = rows.length > MOST_LABELLED;
  const rowHeight = isCompact
    ? COMPACT_HEIGHT / rows.length
    : 13 + 9 * Math.max(...rows.map((row) => row.marks.length));
  return responsive(description, (width) => {
    const left = isCompact ? 12 : Math.min(longest(rows) + 12, width * 0.42);
    const [right, floor] = [width - 16, rows.length * rowHeight];
    const scaled = scale(domain, [left, right], log);
    const x = (value) => Math.max(scaled(value), left);
    const room = Math.floor((left - 11) / CHARACTER_WIDTH);
    const drawn = rows.map(({ label, marks }, row) => {
      const middle = (row + 0.5) * rowHeight;
      const shown = label.length > room ? `${label.slice(0, room - 1)}…` : label;
      return svg(
        "g",
        { class: isCompact ? "compact" : null },
        svg("title", {}, label),
        !isCompact && [
          row > 0 && svg("path", { class: "grid", d: `M0,${row * rowHeight}H${right}` }),
          svg("text", { class: "title", y: middle + 4 }, shown),
        ],
        marks.map(({ tone, value, interval }, place) => {
          const y = middle + 9 * (place - (marks.length - 1) / 2);
          const [from, to] = domain.map((edge, side) =>
            Math.min(x(interval?.[side] ?? edge), right),
          );
          return [
            interval && svg("path", { class: `span ${tone}`, d: `M${from},${y}H${to}` }),
            Number.isFinite(value) &&
              svg("path", { class: `dots ${tone}`, d: `M${x(value)},${y}h0` }),
          ];
        }),
      );
    });
    const rule =
      reference != null && svg("path", { class: "rule", d: `M${x(reference)},0V${floor}` });
    const axis = xAxis(domain, [left, right], floor, title, { log });
    return { height: floor + AXIS_HEIGHT, parts: [rule, drawn, axis] };
  });
}
