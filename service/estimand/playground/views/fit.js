// The data against one or more fits.

import { html } from "../dom.js";
import { chart, legend } from "../plots/chart.js";
import { card } from "./parts.js";

// With its median in this first part of the axis, a distribution is a spike beside an empty plot.
const SKEWED_MEDIAN = 0.15;

function interpolate(xs, ys, x) {
  const left = xs.findLastIndex((at) => at <= x);
  if (left < 0 || left === xs.length - 1) return ys[Math.max(left, 0)];
  return ys[left] + ((ys[left + 1] - ys[left]) * (x - xs[left])) / (xs[left + 1] - xs[left]);
}

/** The data's density, from the rises of its distribution function over bins of equal width. */
function histogram({ x: grid, empirical_cdf: cdf }, n, { whole, hasAtom, log }) {
  const x = log ? grid.map(Math.log) : grid;
  const [start, end] = whole ? [x[0] - 0.5, x.at(-1) + 0.5] : [x[0], x.at(-1)];
  const atom = hasAtom && !whole ? cdf[0] : 0;
  const bins = Math.min(30, Math.max(6, Math.round(3 * Math.cbrt(n * (1 - atom)))));
  const wanted = (end - start) / bins;
  const width = whole ? (end - start <= 60 ? 1 : Math.ceil(wanted)) : wanted;
  const length = Math.ceil((end - start) / width - 1e-6);
  const edges = Array.from({ length: length + 1 }, (_, bin) => start + bin * width);
  const below = edges.map((edge, bin) =>
    bin ? interpolate(x, cdf, whole ? edge - 0.5 : edge) : atom,
  );
  return {
    x: log ? edges.map(Math.exp) : edges,
    y: below.slice(1).map((share, bin) => (share - below[bin]) / width),
  };
}

/** The data's distribution function where it is known, which for buckets is at their edges. */
const atEdges = ({ x, empirical_cdf: cdf, edges }) => ({
  x: edges,
  y: edges.map((edge) => cdf[x.indexOf(edge)]),
});

/** The data's density over its own buckets. The first and the last may be open, and have none. */
function buckets(curve, { log }) {
  const { x, y } = atEdges(curve);
  const along = log ? x.map(Math.log) : x;
  return { x, y: y.slice(1).map((share, bin) => (share - y[bin]) / (along[bin + 1] - along[bin])) };
}

function isSkewed({ x, cdf }) {
  const median = x[cdf.findIndex((share) => share >= (cdf[0] + cdf.at(-1)) / 2)];
  return median - x[0] < SKEWED_MEDIAN * (x.at(-1) - x[0]);
}

/** Gives the last whole number's step some width. */
const lastStep = (x, y) => ({ x: [...x, x.at(-1) + 0.5], y: [...y, y.at(-1)] });

/** `fits` are `{label, tone, curve}`. The first gives the data, and its band if `band` names one. */
export function dataAgainstFit(options) {
  const { result, fits, whole, band } = options;
  const [{ curve, tone }] = fits;
  const plots = html("div", { class: "plots" });
  const draw = () => plots.replaceChildren(...figures({ ...options, log: logAxis.checked }));
  const logAxis = html("input", { type: "checkbox", "aria-label": "Log axis", input: draw });
  const allowsLog = !whole && fits.every((fit) => fit.curve.x[0] > 0);
  logAxis.checked = allowsLog && isSkewed(curve);
  draw();
  const key = [
    curve.empirical_cdf && {
      label: result.n_censored ? "Data (Kaplan–Meier)" : "Data",
      tone: "data",
      kind: curve.edges && !whole ? "dots" : "line",
    },
    ...fits,
    band && { label: band, tone, kind: "fill" },
  ];
  return card(
    "The data against the fit",
    legend(key.filter(Boolean)),
    plots,
    allowsLog && html("label", { class: "check hint" }, logAxis, "Log axis"),
  );
}

function figures(options) {
  const { result, fits, title, whole, band, log, hasAtom } = options;
  const [{ curve: first, tone }] = fits;
  const data = first.empirical_cdf;
  // Under censoring, bars would be lumpy where few rows are left, and empty beyond.
  const isBucketed = data && !whole && first.edges?.length > 1;
  const binned = isBucketed
    ? buckets(first, options)
    : data && !result.n_censored && histogram(first, result.n, options);
  const bars = binned && { shape: "bars", tone: "data", ...binned };
  const cdf = (x, y) => (whole ? lastStep(x, y) : { x, y });
  const [low, high] = [first.cdf_low, first.cdf_high].map((edge) => cdf(first.x, edge));
  const each = (series) => fits.map(({ curve, tone }) => ({ tone, ...series(curve) })).reverse();
  const cumulative = [
    band && { shape: "band", tone, ...high, low: low.y, stepped: whole },
    isBucketed
      ? { shape: "dots", tone: "data", ...atEdges(first) }
      : data && { shape: "steps", tone: "data", ...cdf(first.x, data) },
    ...each((curve) => ({ shape: whole ? "steps" : "line", ...cdf(curve.x, curve.cdf) })),
  ];
  // Over log x the density is x f(x), so that areas are still probabilities.
  const heights = ({ x, density }) => (log ? density.map((value, at) => value * x[at]) : density);
  const density = [
    bars,
    ...each((curve) => ({ shape: whole ? "dots" : "line", x: curve.x, y: heights(curve) })),
  ];
  const figure = (caption, series, top, bottom) =>
    html(
      "figure",
      {},
      html("figcaption", {}, caption),
      chart({
        description: caption,
        title,
        series: series.filter(Boolean),
        top,
        bottom,
        yTicks: true,
        whole,
        log,
      }),
    );
  // A density can be unbounded at the edge of its support, and must not flatten the bars.
  const highest = (values) => Math.max(...values.filter(Number.isFinite));
  const fitted = highest(fits.flatMap(({ curve }) => heights(curve)));
  const tallest = bars && highest(bars.y);
  const top = tallest ? 1.05 * Math.max(tallest, Math.min(fitted, 2 * tallest)) : undefined;
  // Where most values are 0, the curves would otherwise be squeezed against the top.
  const bottom = hasAtom && !whole ? Math.min(first.cdf_low[0], data?.[0] ?? 1) : 0;
  const kind = `Density${log ? " of the logarithm" : ""}${hasAtom ? ", without the zeros" : ""}`;
  return [
    figure("Cumulative probability", cumulative, 1, bottom),
    figure(whole ? "Probability" : kind, density, top),
  ];
}
