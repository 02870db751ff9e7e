// The data against one or more fits.

import { html } from "../dom.js";
import { chart, legend } from "../plot.js";
import { card } from "./parts.js";

/** The data's density, from the rises of its distribution function over bins of equal width. */
function histogram({ x, empirical_cdf: cdf }, n, whole) {
  const below = (edge) => cdf[x.findLastIndex((at) => at <= edge)] ?? 0;
  const span = x.at(-1) - x[0];
  const wanted = span / Math.min(30, Math.max(6, Math.round(2 * Math.cbrt(n))));
  const width = whole ? (span <= 60 ? 1 : Math.ceil(wanted)) : wanted;
  const start = whole ? x[0] - 0.5 : x[0];
  const length = Math.round((x.at(-1) + (whole ? 0.5 : 0) - start) / width);
  const edges = Array.from({ length: length + 1 }, (_, bin) => start + bin * width);
  return {
    x: edges.slice(1).map((edge) => edge - width / 2),
    y: edges.slice(1).map((edge, bin) => (below(edge) - (bin && below(edges[bin]))) / width),
    width,
  };
}

/** `fits` are `{label, tone, curve}`. The first gives the data, and its band if `band` names one. */
export function dataAgainstFit({ result, fits, title, whole, band }) {
  const [{ curve: first, tone }] = fits;
  const data = first.empirical_cdf;
  const bars = data && { shape: "bars", tone: "data", ...histogram(first, result.n, whole) };
  const lines = (shape, y) =>
    fits.map(({ curve, tone }) => ({ shape, tone, x: curve.x, y: curve[y] })).reverse();
  const cumulative = [
    band && {
      shape: "band",
      tone,
      x: first.x,
      y: first.cdf_high,
      low: first.cdf_low,
      stepped: whole,
    },
    data && { shape: "steps", tone: "data", x: first.x, y: data },
    ...lines(whole ? "steps" : "line", "cdf"),
  ];
  const density = [bars, ...lines(whole ? "dots" : "line", "density")];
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
