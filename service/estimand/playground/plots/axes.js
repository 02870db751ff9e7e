// Scales and axes. Plots are drawn at the width that they are shown at, so text keeps its size.

import { html, svg } from "../dom.js";
import { toPlace } from "../format.js";

export const AXIS_HEIGHT = 40;
export const CHARACTER_WIDTH = 7;

export function responsive(description, draw) {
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

export function extent(values) {
  const finite = values.filter(Number.isFinite);
  const low = finite.reduce((a, b) => Math.min(a, b), Infinity);
  const high = finite.reduce((a, b) => Math.max(a, b), -Infinity);
  return high > low ? [low, high] : [(finite[0] ?? 0) - 1, (finite[0] ?? 0) + 1];
}

export function scale(domain, [from, to], log) {
  const along = log ? Math.log : (value) => value;
  const [low, high] = domain.map(along);
  return (value) => from + ((along(value) - low) / (high - low)) * (to - from);
}

/** At most about `most` round values, with their labels. */
export function ticks([low, high], most, leastStep = 0) {
  const rough = Math.max((high - low) / Math.max(most, 2), leastStep);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((multiple) => multiple * unit * 1.2 >= rough);
  const place = Math.floor(Math.log10(step) + 1e-9);
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  const values = Array.from({ length }, (_, index) => (first + index) * step);
  return values.map((value) => ({ value, label: toPlace(value, place) }));
}

/** Powers of ten, with their doubles and halves where there is room. */
function logTicks([low, high], most) {
  const decades = Math.log10(high / low);
  if (decades < 1) return ticks([low, high], most - 1);
  const multiples = 3 * decades <= most ? [1, 2, 5] : [1];
  const stride = Math.ceil(decades / most);
  const marks = [];
  for (let place = Math.floor(Math.log10(low)); 10 ** place <= high; place += stride) {
    const values = multiples.map((multiple) => multiple * 10 ** place);
    marks.push(...values.map((value) => ({ value, label: toPlace(value, place) })));
  }
  return marks.filter(({ value }) => low <= value && value <= high);
}

export const longest = (marks) =>
  Math.max(0, ...marks.map(({ label }) => label.length)) * CHARACTER_WIDTH;

export function xAxis(domain, [left, right], y, title, { leastStep, log }) {
  const x = scale(domain, [left, right], log);
  const room = Math.max(56, longest(ticks(domain, 5)) + 24);
  return [
    svg("line", { class: "axis", x1: left, x2: right, y1: y, y2: y }),
    (log ? logTicks : ticks)(domain, Math.min((right - left) / room, 9), leastStep).map(
      ({ value, label }) => [
        svg("line", { class: "axis", x1: x(value), x2: x(value), y1: y, y2: y + 4 }),
        svg("text", { x: x(value), y: y + 17, "text-anchor": "middle" }, label),
      ],
    ),
    svg(
      "text",
      { class: "title", x: (left + right) / 2, y: y + 35, "text-anchor": "middle" },
      title,
    ),
  ];
}
