// The number in one of the form's boxes. Data is never read here: the service does that.

import { Mistake } from "./mistake.js";

const NUMBER = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i;
const MAY_BE_THOUSANDS = /^[-+]?[1-9]\d{0,2},\d{3}$/;

/** A point is a decimal mark, and so is a comma, unless it may group thousands. */
export function readNumber(typed, pointer) {
  const text = typed.trim().replace("−", "-");
  const value = Number(text.replace(",", "."));
  if (!NUMBER.test(text) || !Number.isFinite(value)) {
    throw new Mistake(
      pointer,
      text ? `“${text.slice(0, 40)}” is not a number.` : "Enter a number.",
    );
  }
  if (MAY_BE_THOUSANDS.test(text)) {
    throw new Mistake(
      pointer,
      `Write ${text.replace(",", "")} or ${value}: “${text}” may be either.`,
    );
  }
  return value;
}
