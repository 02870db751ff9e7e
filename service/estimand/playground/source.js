// Where the data comes from: the text box, or a file that stands in for it.

import { byId } from "./dom.js";
import { count, plural } from "./format.js";
import { findHeader, HEAD_BYTES, HEAD_LINES } from "./header.js";
import { Mistake } from "./mistake.js";
import { readList } from "./values.js";

const LINES_SHOWN = 4;
const NAMES_SHOWN = 5;
const TAKE_LABELS = ["bernoulli", "categorical"];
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
export async function read(columns, family) {
  if (isBinary()) throw new Mistake("data", "This file is not text. Export it as CSV first.");
  if (columns) {
    refuseRowAsHeader(columns);
    byId("reading").textContent =
      `${plural(columns.names.length, "column")}: ${some(columns.names)}`;
    return { table: opened?.file ?? fields.text.value };
  }
  const text = opened ? await textOf(opened) : fields.text.value;
  const list = readList(text, fields.decimal.value, family === "categorical");
  byId("reading").textContent = describe(list);
  if (list.kind === "label" && family && !TAKE_LABELS.includes(family)) {
    const remedies = TAKE_LABELS.map((each) => ({
      label: `Use ${each}`,
      values: { family: each },
    }));
    throw new Mistake("data", `These are labels, and ${family} needs numbers.`, remedies);
  }
  return { values: list.values };
}

const textOf = ({ file, head }) => (file.size > HEAD_BYTES ? file.text() : head);

/** A table with no header would lose its first row. */
function refuseRowAsHeader({ line, names }) {
  const number = names.find((name) => /^[-+−]?[.,]?\d[\d.,]*$/.test(name));
  if (!number || fields.header.value) return;
  throw new Mistake(
    "data",
    `Line ${line} holds the number ${number}. If it is data, add a line of column names above it.`,
    [{ label: `Line ${line} names the columns`, values: { header: String(line) } }],
  );
}

const some = (names) =>
  names.slice(0, NAMES_SHOWN).join(" · ") + (names.length > NAMES_SHOWN ? " …" : "");

function describe({ kind, mark, values }) {
  const present = values.filter((value) => value !== null);
  const facts = [plural(present.length, kind)];
  if (kind === "number") {
    const [low, high] = [Math.min, Math.max].map((pick) => present.reduce((a, b) => pick(a, b)));
    facts[0] += ` from ${low} to ${high}`;
    if (mark === ",") facts.push("with decimal commas");
  } else if (present.length) {
    facts[0] += `: ${some([...new Set(present)])}`;
  }
  if (present.length < values.length)
    facts.push(`${count(values.length - present.length)} missing`);
  return facts.join(", ");
}
