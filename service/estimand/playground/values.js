// Typed numbers and pasted lists. Whatever could be read in two ways is put to the user.

import { DECIMAL_REMEDIES, Mistake } from "./mistake.js";

const MISSING = /^(|na|n\/a|#n\/a|nan|null)$/i;
const BOOLEAN = /^(true|false)$/i;
const OTHER_MARK = { ".": ",", ",": "." };
// A list has one separator: the first of these that it holds.
const SEPARATORS = [/\t/, /;/, /, +/, / +/];

function pattern(mark) {
  const whole = `(\\d+|[1-9]\\d{0,2}([${OTHER_MARK[mark]}\u00a0\u202f]\\d{3})+)`;
  return new RegExp(`^[-+−]?(${whole}([${mark}]\\d*)?|[${mark}]\\d+)(e[-+]?\\d+)?$`, "i");
}

const NUMBER = { ".": pattern("."), ",": pattern(",") };
const quoted = (text) => `“${text.slice(0, 40)}”`;

export const isMissing = (text) => MISSING.test(text);
export const startsAsNumber = (text) => /^[-+−<>~($€£]*[.,]?\d/.test(text);

/** NaN unless all of `text` is a finite number with that decimal mark. */
function toNumber(text, mark) {
  if (!NUMBER[mark].test(text)) return NaN;
  const plain = text.replaceAll(OTHER_MARK[mark], "").replace(/\s/g, "");
  const value = Number(plain.replace(",", ".").replace("−", "-"));
  return Number.isFinite(value) ? value : NaN;
}

/** The number in one of the form's boxes, where a point is always a decimal point. */
export function readNumber(text, pointer) {
  const cell = text.trim();
  const readings = [".", ","].map((mark) => toNumber(cell, mark)).filter(Number.isFinite);
  if (!readings.length) {
    throw new Mistake(pointer, cell ? `${quoted(cell)} is not a number.` : "Enter a number.");
  }
  if (readings.length > 1 && cell.includes(",")) {
    throw new Mistake(
      pointer,
      `Write ${readings[0]} or ${readings[1]}: ${quoted(cell)} may be either.`,
    );
  }
  return readings[0];
}

/** A list as `{values, kind, mark}`, with null for a missing value. `decimal` may be empty. */
export function readList(text, decimal, asLabels) {
  const cells = split(text, decimal).map((cell) => cell.trim().replace(/^(["'])(.*)\1$/, "$2"));
  const present = cells.filter((cell) => !isMissing(cell));
  const each = (read) => cells.map((cell) => (isMissing(cell) ? null : read(cell)));
  if (present.length && present.every((cell) => BOOLEAN.test(cell))) {
    return { kind: "boolean", values: each((cell) => cell.toLowerCase() === "true") };
  }
  if (asLabels || !present.some(startsAsNumber)) return { kind: "label", values: each(String) };
  const mark = findMark(present, decimal);
  return { kind: "number", mark, values: each((cell) => toNumber(cell, mark)) };
}

function split(text, decimal) {
  const bare = text.trim().replace(/^(?:\[|c?\()([^]*)[\])]$/, "$1");
  const lines = bare
    .split(/[\r\n]+/)
    .map((line) => line.trim())
    .filter(Boolean);
  // Lines that end in a separator are one list, wrapped.
  const wrapped = lines.slice(0, -1).every((line) => /[,;]$/.test(line));
  const gap = /, /.test(bare) || !/,./.test(bare) || bare.includes(";") ? " " : "";
  const rows = (wrapped ? [lines.join(gap)] : lines).map((line) => line.replace(/[,;]$/, ""));
  const separator = SEPARATORS.find((each) => rows.some((row) => each.test(row)));
  if (rows.length > 1) return oneEachLine(rows, separator);
  if (!separator) return splitAtBareCommas(rows[0] ?? "", decimal);
  const cells = rows[0].split(separator);
  const doubtful = separator.test(", ") && rows[0].includes(", ") && cells.find(hasInnerComma);
  if (doubtful && !decimal && !rows[0].includes(";")) {
    const message = `Commas separate these values, but ${quoted(doubtful)} has one inside.`;
    throw new Mistake(
      "data",
      `${message} Add a space, or give the decimal mark.`,
      DECIMAL_REMEDIES,
    );
  }
  return cells;
}

const hasInnerComma = (cell) => /\d,\d/.test(cell);

/** Several values on each of several lines may be columns, which must not be run together. */
function oneEachLine(rows, separator) {
  const crowded = separator && rows.find((row) => separator.test(row) && startsAsNumber(row));
  if (!crowded) return rows;
  const text = rows.flatMap((row) => row.split(separator)).join("\n");
  throw new Mistake(
    "data",
    `The line ${quoted(crowded)} holds several values. If they are columns, add a line of names above.`,
    [{ label: "Read as one list", values: { text } }],
  );
}

function splitAtBareCommas(line, decimal) {
  const cells = line.split(",");
  if (cells.length === 1 || decimal === ",") return [line];
  // 1,5 may be one number, and no list of plain numbers has the 05 of 1,05,2,50.
  const doubtful = NUMBER[","].test(line) || cells.some((cell) => /^0\d/.test(cell));
  if (doubtful && !decimal) {
    const message = `The commas in ${quoted(line)} may be inside numbers or between them.`;
    throw new Mistake("data", `${message} Put a space between values.`);
  }
  return cells;
}

function findMark(cells, decimal) {
  const marks = decimal ? [decimal] : [".", ","];
  const misfits = marks.map((mark) =>
    cells.findIndex((cell) => Number.isNaN(toNumber(cell, mark))),
  );
  const fitting = marks.filter((_, place) => misfits[place] < 0);
  if (!fitting.length) {
    const cell = cells[Math.max(...misfits)];
    const isNumber = [".", ","].some((mark) => Number.isFinite(toNumber(cell, mark)));
    const cause = isNumber ? "has another decimal mark; use one throughout" : "is not a number";
    throw new Mistake("data", `${quoted(cell)} ${cause}.`);
  }
  const marked = fitting.length > 1 && cells.find((cell) => /[.,]/.test(cell));
  if (marked) {
    const readings = marks.map((mark) => toNumber(marked, mark)).join(" or ");
    const message = `${quoted(marked)} may mean ${readings}. Which mark do these numbers use?`;
    throw new Mistake("data", message, DECIMAL_REMEDIES);
  }
  return fitting[0];
}
