// Plots, drawn at the width that they are shown at so that their text keeps its size.

import { html, svg } from "./dom.js";
import { toPlace } from "./format.js";

const AXIS_HEIGHT = 40;
const CHARACTER_WIDTH = 7;

function responsive(description, draw) {
  const holder = html("div", { class: "plot" });
  let drawn = 0;
  const observer = new ResizeObserver(
    ([
      {
        contentRect: { width },
      },
    ]) => {
      if (!holder.isConnected) return observer.disconnect();
      if (!width || width === drawn) return;
      drawn = width;
      const { height, parts } = draw(width);
      holder.replaceChildren(svg("svg", { height, role: "img", "aria-label": description }, parts));
    },
  );
  observer.observe(holder);
  return holder;
}

function extent(values) {
  const finite = values.filter(Number.isFinite);
  const low = finite.reduce((a, b) => Math.min(a, b), Infinity);
  const high = finite.reduce((a, b) => Math.max(a, b), -Infinity);
  return high > low ? [low, high] : [(finite[0] ?? 0) - 1, (finite[0] ?? 0) + 1];
}

const scale =
  ([low, high], [from, to]) =>
  (value) =>
    from + ((value - low) / (high - low)) * (to - from);

/** At most about `most` round values, with their labels. */
function ticks([low, high], most, leastStep = 0) {
  const rough = Math.max((high - low) / Math.max(most, 2), leastStep);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((multiple) => multiple * unit * 1.2 >= rough);
  const place = Math.floor(Math.log10(step) + 1e-9);
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  const values = Array.from({ length }, (_, index) => (first + index) * step);
  return values.map((value) => ({ value, label: toPlace(value, place) }));
}

const longest = (marks) => Math.max(0, ...marks.map(({ label }) => label.length)) * CHARACTER_WIDTH;

function xAxis(domain, [left, right], y, title, leastStep) {
  const x = scale(domain, [left, right]);
  const room = Math.max(56, longest(ticks(domain, 5)) + 24);
  return [
    svg("line", { class: "axis", x1: left, x2: right, y1: y, y2: y }),
    ticks(domain, Math.min((right - left) / room, 9), leastStep).map(({ value, label }) => [
      svg("line", { class: "axis", x1: x(value), x2: x(value), y1: y, y2: y + 4 }),
      svg("text", { x: x(value), y: y + 17, "text-anchor": "middle" }, label),
    ]),
    svg(
      "text",
      { class: "title", x: (left + right) / 2, y: y + 35, "text-anchor": "middle" },
      title,
    ),
  ];
}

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
  bars: ({ x, y, width }, trace) => {
    const corners = (at, top) => [
      [at, 0],
      [at, top],
      [at + width, top],
      [at + width, 0],
    ];
    return {
      bars: pairs(x, y)
        .map(([at, top]) => trace(corners(at - width / 2, top)))
        .join(""),
    };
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
 * Series over one x axis, each `{shape, tone, x, y}`. The y axis runs from 0 to `top`, or to the
 * highest point; higher ones are cut off. It has ticks only if `yTicks`.
 */
export function chart({ description, title, series, top, yTicks, whole, height = 200 }) {
  const edges = series.flatMap(({ x, width = 0 }) => [x[0] - width / 2, x.at(-1) + width / 2]);
  const xDomain = extent(edges);
  const yDomain = [0, top ?? 1.05 * extent([0, ...series.flatMap(({ y }) => y)])[1]];
  const marks = yTicks ? ticks(yDomain, 4) : [];
  return responsive(description, (width) => {
    const [left, right, floor] = [longest(marks) + 12, width - 16, height - AXIS_HEIGHT];
    const [x, y] = [scale(xDomain, [left, right]), scale(yDomain, [floor, 8])];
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
    const axis = xAxis(xDomain, [left, right], floor, title, whole ? 1 : 0);
    return { height, parts: [grid, paths, axis] };
  });
}

/**
 * Intervals on one axis: rows of `{label, marks}`, each mark `{tone, value, interval}`. An end that
 * is null runs to the edge. A rule is drawn at `reference`, if given.
 */
export function forest({ description, title, rows, reference }) {
  const marks = rows.flatMap((row) => row.marks);
  const [low, high] = extent([
    reference,
    ...marks.flatMap((m) => [m.value, ...(m.interval ?? [])]),
  ]);
  const domain = [low - (high - low) / 25, high + (high - low) / 25];
  const rowHeight = 20 + 9 * Math.max(...rows.map((row) => row.marks.length));
  return responsive(description, (width) => {
    const [left, right] = [Math.min(longest(rows) + 12, width * 0.42), width - 16];
    const [x, floor] = [scale(domain, [left, right]), rows.length * rowHeight];
    const room = Math.floor((left - 11) / CHARACTER_WIDTH);
    const drawn = rows.map(({ label, marks }, row) => {
      const middle = (row + 0.5) * rowHeight;
      const shown = label.length > room ? `${label.slice(0, room - 1)}…` : label;
      return [
        row > 0 && svg("path", { class: "grid", d: `M0,${row * rowHeight}H${right}` }),
        svg("text", { class: "title", y: middle + 4 }, shown, svg("title", {}, label)),
        marks.map(({ tone, value, interval }, place) => {
          const y = middle + 9 * (place - (marks.length - 1) / 2);
          const [from, to] = domain.map((edge, side) => x(interval?.[side] ?? edge));
          return [
            interval && svg("path", { class: `span ${tone}`, d: `M${from},${y}H${to}` }),
            value != null && svg("path", { class: `dots ${tone}`, d: `M${x(value)},${y}h0` }),
          ];
        }),
      ];
    });
    const rule =
      reference != null && svg("path", { class: "rule", d: `M${x(reference)},0V${floor}` });
    const axis = xAxis(domain, [left, right], floor, title);
    return { height: floor + AXIS_HEIGHT, parts: [rule, drawn, axis] };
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
