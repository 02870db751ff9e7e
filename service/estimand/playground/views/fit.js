// The data against one or more fits.

import { html } from "../dom.js";
import { chart, legend } from "../plot.js";
import { card } from "./parts.js";

function interpolate(xs, ys, x) {
  const left = xs.findLastIndex((at) => at <= x);
  if (left < 0 || left === xs.length - 1) return ys[left] ?? 0;
  return ys[left] + ((ys[left + 1] - ys[left]) * (x - xs[left])) / (xs[left + 1] - xs[left]);
}

/** The data's density, from the rises of its distribution function over bins of equal width. */
function histogram({ x, empirical_cdf: cdf }, n, whole) {
  const [start, end] = whole ? [x[0] - 0.5, x.at(-1) + 0.5] : [x[0], x.at(-1)];
  const wanted = (end - start) / Math.min(30, Math.max(6, Math.round(3 * Math.cbrt(n))));
  const width = whole ? (end - start <= 60 ? 1 : Math.ceil(wanted)) : wanted;
  const length = Math.ceil((end - start) / width - 1e-6);
  const edges = Array.from({ length: length + 1 }, (_, bin) => start + bin * width);
  const below = edges.map((edge, bin) => bin && interpolate(x, cdf, whole ? edge - 0.5 : edge));
  return {
    x: edges.slice(1).map((edge) => edge - width / 2),
    y: below.slice(1).map((share, bin) => (share - below[bin]) / width),
    width,
  };
}

/** Gives the last whole number's step some width. */
const lastStep = (x, y) => ({ x: [...x, x.at(-1) + 0.5], y: [...y, y.at(-1)] });

/** `fits` are `{label, tone, curve}`. The first gives the data, and its band if `band` names one. */
export function dataAgainstFit({ result, fits, title, whole, band }) {
  const [{ curve: first, tone }] = fits;
  const data = first.empirical_cdf;
  // Under censoring, bars would be lumpy where few rows are left, and empty beyond.
  const bars = data &&
    !result.n_censored && { shape: "bars", tone: "data", ...histogram(first, result.n, whole) };
  const cdf = (x, y) => (whole ? lastStep(x, y) : { x, y });
  const [low, high] = [first.cdf_low, first.cdf_high].map((edge) => cdf(first.x, edge));
  const each = (series) => fits.map(({ curve, tone }) => ({ tone, ...series(curve) })).reverse();
  const cumulative = [
    band && { shape: "band", tone, ...high, low: low.y, stepped: whole },
    data && { shape: "steps", tone: "data", ...cdf(first.x, data) },
    ...each((curve) => ({ shape: whole ? "steps" : "line", ...cdf(curve.x, curve.cdf) })),
  ];
  const density = [
    bars,
    ...each(({ x, density }) => ({ shape: whole ? "dots" : "line", x, y: density })),
  ];
  const figure = (caption, series, top) =>
    html(
      "figure",
      {},
      html("figcaption", {}, caption),
      chart({
        description: caption,
        title,
        series: series.filter(Boolean),
        top,
        yTicks: true,
        whole,
      }),
    );
  // A density can be unbounded at the edge of its support, and must not flatten the bars.
  const highest = (values) => Math.max(...values.filter(Number.isFinite));
  const fitted = highest(fits.flatMap(({ curve }) => curve.density));
  const tallest = bars && highest(bars.y);
  const top = tallest ? 1.05 * Math.max(tallest, Math.min(fitted, 2 * tallest)) : undefined;
  const key = [
    data && { label: result.n_censored ? "Data (Kaplan–Meier)" : "Data", tone: "data" },
    ...fits,
    band && { label: band, tone, kind: "fill" },
  ];
  return card(
    "The data against the fit",
    legend(key.filter(Boolean)),
    html(
      "div",
      { class: "plots" },
      figure("Cumulative probability", cumulative, 1),
      figure(whole ? "Probability" : "Density", density, top),
    ),
  );
}
