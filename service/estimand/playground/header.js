// The names to offer for a table's columns. The service reads the table; this only looks at its top.

import { isMissing, startsAsNumber } from "./values.js";

export const HEAD_LINES = 20;
export const HEAD_BYTES = 2 ** 16;

const DELIMITERS = ["\t", ";", "|", ","];
const isName = (cell) => /\p{L}/u.test(cell) && !startsAsNumber(cell) && !isMissing(cell);

function cellsOf(line, delimiter) {
  const cell = new RegExp(`[${delimiter}] *(?:"((?:[^"]|"")*)")?([^${delimiter}]*)`, "g");
  const texts = [...(delimiter + line).matchAll(cell)].map(
    ([, inside, rest]) => (inside ?? "") + rest,
  );
  return texts.map((text) => text.replaceAll('""', '"').trim());
}

/**
 * `{line, names, numeric}`, where `numeric` are the names with a number below; null for a list.
 * `line` is the header's line from 1, or "0" for none, or "" to find it.
 */
export function findHeader(text, line) {
  const lines = text.slice(0, HEAD_BYTES).split(/\r\n|\r|\n/);
  const candidates = lines.slice(0, HEAD_LINES).flatMap((top, place) => {
    const below = lines.slice(place + 1, place + HEAD_LINES).filter((each) => each.trim());
    if (line ? place + 1 !== Number(line) : !below.length) return [];
    return DELIMITERS.map((delimiter) => {
      const [cells, ...rows] = [top, ...below].map((each) => cellsOf(each, delimiter));
      // A title with a comma in it is not as wide as the rows below it.
      const alike = rows.map((row) => row.length === cells.length);
      const fits = alike[0] && alike.filter(Boolean).length * 2 >= alike.length;
      const named = cells.filter(isName).length;
      const unnamedIndex = named > 0 && !cells[0];
      return { line: place + 1, cells, rows, score: (fits ? 1 : 0.1) * (named + unnamedIndex) };
    });
  });
  const [best] = candidates.sort((a, b) => b.score - a.score || b.cells.length - a.cells.length);
  if (!best || !(line || headsTable(best, lines))) return null;
  const hasNumber = (place) => best.rows.some((row) => startsAsNumber(row[place] ?? ""));
  return {
    line: best.line,
    names: [...new Set(best.cells.filter(Boolean))],
    numeric: best.cells.filter((name, place) => name && hasNumber(place)),
  };
}

/** Whether the line names columns, and is not just part of a list. */
function headsTable({ cells, rows, score }, lines) {
  const first = lines.find((line) => line.trim()) ?? "";
  if (!score || (cells.length === 1 && startsAsNumber(first.trim()))) return false;
  if (rows[0].some((cell) => isName(cell) && cells.includes(cell))) return false;
  return cells.length > 1 || rows.some(([cell]) => startsAsNumber(cell));
}
