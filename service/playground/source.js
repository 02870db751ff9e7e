// Where the data comes from: the text box, or a file that stands in for it.

import { byId } from "./dom.js";
import { count, plural } from "./format.js";
import { findHeader, HEAD_BYTES, HEAD_LINES } from "./header.js";
import { Mistake } from "./mistake.js";
import { readList } from "./values.js";

const LINES_SHOWN = 4;
const LABELS_SHOWN = 6;
const fields = byId("form").elements;
let opened = null;

for (let line = 1; line <= HEAD_LINES; line++) fields.header.add(new Option(`line ${line}`, line));

export async function openFile(file) {
  const bytes = new Uint8Array(await file.slice(0, HEAD_BYTES).arrayBuffer());
  const head = new TextDecoder(bytes[0] === 0xff ? "utf-16le" : "utf-8").decode(bytes);
  show({ file, head });
}

export const closeFile = () => show(null);

function show(source) {
  opened = source;
  fields.text.hidden = Boolean(opened);
  byId("file").hidden = !opened;
  byId("file-name").textContent = opened?.file.name;
  const lines = opened && !isBinary() ? opened.head.split(/\r\n|\r|\n/, LINES_SHOWN) : [];
  byId("file-head").textContent = lines.join("\n");
}

const isBinary = () => opened?.head.includes("\0");

export const isEmpty = () => !opened && !fields.text.value.trim();

export const header = () =>
  isBinary() ? null : findHeader(opened?.head ?? fields.text.value, fields.header.value);

/** `{table}` for the service to read, or the `{values}` of a list. Says which it found. */
export async function read(columns, asLabels) {
  if (isBinary()) throw new Mistake("data", "This file is not text. Export it as CSV first.");
  if (columns) {
    byId("reading").textContent = `A table of ${plural(columns.names.length, "column")}`;
    return { table: opened?.file ?? fields.text.value };
  }
  const isWhole = !opened || opened.file.size <= HEAD_BYTES;
  const text = isWhole ? (opened?.head ?? fields.text.value) : await opened.file.text();
  const list = readList(text, fields.decimal.value, asLabels);
  byId("reading").textContent = describe(list);
  return { values: list.values };
}

function describe({ kind, mark, values }) {
  const present = values.filter((value) => value !== null);
  const facts = [plural(present.length, kind)];
  if (kind === "number") {
    const [low, high] = [Math.min, Math.max].map((pick) => present.reduce((a, b) => pick(a, b)));
    facts[0] += ` from ${low} to ${high}`;
    if (mark === ",") facts.push("with decimal commas");
  } else if (present.length) {
    const labels = [...new Set(present)];
    facts[0] += `: ${labels.slice(0, LABELS_SHOWN).join(" · ")}${labels.length > LABELS_SHOWN ? " …" : ""}`;
  }
  if (present.length < values.length)
    facts.push(`${count(values.length - present.length)} missing`);
  return facts.join(", ");
}
