// What the user has chosen, by control.

import { recall, remember } from "./memory.js";

/** These describe one set of data, and would be silently wrong for another. */
const ABOUT_THE_DATA = [
  "decimal",
  "delimiter",
  "encoding",
  "sheet",
  "totals",
  "layout",
  "columns",
  "blanks",
  "drop_missing",
  "categories",
  "zeros",
  "baseline",
];

/**
 * `data` is text or a File. `stated` is what the user set, and `lent` what an example did. Once the
 * example's data is replaced, `lent` only says which question to ask of the new data. Data that
 * the user has touched `isOwn`, and an example sets it aside.
 */
const fresh = () => ({
  data: "",
  stated: {},
  lent: {},
  example: null,
  isExampleData: false,
  isOwn: false,
});

let [current, setAside] = recall() ?? [fresh(), null];

export const choices = () => current;

export const hasData = () => current.data instanceof File || current.data.trim() !== "";

export const hasDataSetAside = () => setAside !== null;

/** The values that hold wherever they are allowed. */
export const binding = () => ({ ...(current.isExampleData && current.lent), ...current.stated });

export function state(values) {
  // Another column has other labels.
  if ("groups" in values) delete current.stated.baseline;
  Object.assign(current.stated, values);
  current.example = null;
}

export function setData(data) {
  if (!isEditOf(current.data, data)) {
    for (const name of ABOUT_THE_DATA) delete current.stated[name];
    current.isExampleData = false;
  }
  Object.assign(current, { data, example: null, isOwn: true });
}

/** Whether at least half of the old text still stands at the two ends of the new. */
function isEditOf(before, after) {
  if (before instanceof File || after instanceof File || !before) return false;
  const shorter = Math.min(before.length, after.length);
  let [start, end] = [0, 0];
  while (start < shorter && before[start] === after[start]) start++;
  while (start + end < shorter && before.at(-1 - end) === after.at(-1 - end)) end++;
  return 2 * (start + end) >= before.length;
}

export function openExample({ name, values }, data) {
  if (hasData() && current.isOwn) setAside = current;
  current = { ...fresh(), data, lent: values, example: name, isExampleData: true };
}

export function returnToOwnData() {
  [current, setAside] = [setAside, current.isOwn && hasData() ? current : null];
}

export const keepInHistory = () => remember([current, setAside]);
