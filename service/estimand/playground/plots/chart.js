// Curves, bars and bands over one axis, and their legend.

import { html, svg } from "../dom.js";
import { AXIS_HEIGHT, extent, longest, responsive, scale, ticks, xAxis } from "./axes.js";

const pairs = (xs, ys) =>
  xs.map((x, index) => [x, ys[index]]).filter((pair) => pair.every(Number.isFinite));

/** Each kind of series as SVG paths. `trace` turns points in the data's units into a path. */
const SHAPES = {
  line: ({ x, y }, trace) => ({ line: trace(pairs(x, y)) }),
  area: ({ x, y }, trace) => ({
    fill: trace([[x[0], 0], ...pairs(x, y), [x.at(-1), 0]]),
    line: trace(pairs(x, y)),
  }),
  steps: ({ x, y }, trace) => ({ line: trace(stairs(pairs(x, y))) }),
  band: ({ x, y, low, stepped }, trace) => {
    const [top, bottom] = [y, low].map((edge) =>
      stepped ? stairs(pairs(x, edge)) : pairs(x, edge),
    );
    return { fill: trace([...top, ...bottom.reverse()]) };
  },
  // Here `x` holds the edges, which are one more than the heights.
  bars: ({ x, y }, trace) => {
    const corners = (top, bin) => [
      [x[bin], 0],
      [x[bin], top],
      [x[bin + 1], top],
      [x[bin + 1], 0],
    ];
    return { bars: y.map((top, bin) => trace(corners(top, bin))).join("") };
  },
  dots: ({ x, y }, trace) => ({
    dots: pairs(x, y)
      .map((at) => trace([at, at]))
      .join(""),
  }),
};

const stairs = (points) =>
  points.flatMap((point, index) => (index ? [[point[0], points[index - 1][1]], point] : [point]));

/**
 * Series over one x axis, each `{shape, tone, x, y}`. The y axis runs from `bottom` to `top`, or
 * to the highest point; higher ones are cut off. It has ticks only if `yTicks`.
 */
export function chart({
  description,
  title,
  series,
  bottom = 0,
  top,
  yTicks,
  whole,
  log,
  height = 200,
}) {
  const xDomain = extent(series.flatMap(({ x }) => [x[0], x.at(-1)]));
  const yDomain = [bottom, top ?? 1.05 * extent([0, ...series.flatMap(({ y }) => y)])[1]];
  const marks = yTicks ? ticks(yDomain, 4) : [];
  return responsive(description, (width) => {
    const [left, right, floor] = [longest(marks) + 12, width - 16, height - AXIS_HEIGHT];
    const [x, y] = [scale(xDomain, [left, right], log), scale(yDomain, [floor, 8])];
    const pixel = ([a, b]) => `${x(a).toFixed(1)},${Math.max(y(b), -1e4).toFixed(1)}`;
    const trace = (points) => (points.length ? `M${points.map(pixel).join("L")}` : "");
    const grid = marks.map(({ value, label }) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, label),
    ]);
    const paths = series.map((each) =>
      Object.entries(SHAPES[each.shape](each, trace)).map(([kind, d]) =>
        svg("path", { class: `${kind} ${each.tone}`, d }),
      ),
    );
    const axis = xAxis(xDomain, [left, right], floor, title, { leastStep: whole ? 1 : 0, log });
    return { height, parts: [grid, paths, axis] };
  });
}

/** A key to the entries `{label, tone, kind}`, where `kind` is a class of path. */
export function legend(entries) {
  const samples = { line: "M1,6H21", span: "M1,6H21", dots: "M11,6h0" };
  const items = entries.map(({ label, tone, kind = "line" }) => {
    const sample = svg("path", { class: `${kind} ${tone}`, d: samples[kind] ?? "M3,1H19V11H3Z" });
    return html(
      "li",
      {},
      svg("svg", { width: 22, height: 12, "aria-hidden": true }, sample),
      label,
    );
  });
  return html("ul", { class: "legend" }, items);
}
