// Numbers for reading. The service sends null for one that is infinite or does not exist.

const NONE = "–";
const signed = (text) => text.replace(/^-(?=[0.]*$)/, "").replaceAll("-", "−");
const magnitude = (value) => Math.floor(Math.log10(Math.abs(value)));

/** `value`, down to the digit worth 10 ** place. */
export function toPlace(value, place) {
  if (value === 0) return "0";
  if (place < -6 || place > 5 || Math.abs(value) >= 1e15) {
    const decimals = Math.min(Math.max(magnitude(value) - place, 0), 15);
    return signed(value.toExponential(decimals).replace("e+", "e"));
  }
  // A thin space groups thousands, since a comma or a point is a decimal mark somewhere.
  const [whole, fraction] = value.toFixed(Math.max(0, -place)).split(".");
  const grouped = Math.abs(value) < 1e4 ? whole : whole.replace(/\B(?=(\d{3})+$)/g, "\u202f");
  return signed(fraction ? `${grouped}.${fraction}` : grouped);
}

/** Three significant digits, or more where the interval `within` is too narrow for three. */
export function number(value, within) {
  if (value == null) return NONE;
  const [low, high] = within?.every(Number.isFinite) ? within : [0, 0];
  const needed = high > low ? magnitude(high - low) - 1 : Infinity;
  // Where even the sign is open, a value near 0 needs no more decimals than the others.
  const usual = low < 0 && high > 0 ? Math.min(needed - 1, magnitude(value)) : magnitude(value) - 2;
  return toPlace(value, Math.min(usual, needed));
}

export function interval(ends) {
  if (!ends) return NONE;
  const [low, high] = ends.map((end) => (end === null ? null : number(end, ends)));
  return `${low ?? "−∞"} to ${high ?? "∞"}`;
}

export const fixed = (value, decimals) => (value == null ? NONE : signed(value.toFixed(decimals)));

export const count = (value) => (Number.isInteger(value) ? toPlace(value, 0) : number(value));

export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** Never rounded to a certainty. */
export function probability(value) {
  if (value == null) return NONE;
  if (value < 0.001) return "< 0.1%";
  return value > 0.999 ? "> 99.9%" : `${fixed(100 * value, 1)}%`;
}

export const change = (ratio) =>
  ratio == null ? NONE : `${ratio > 0 ? "+" : ""}${fixed(100 * ratio, 1)}%`;

export const level = (value) => `${Math.round(100 * value)}%`;
