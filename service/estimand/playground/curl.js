// The request as a command for a POSIX shell.

import { byId } from "./dom.js";

// Well within what a page lays out quickly.
const LONG_TEXT = 20_000;
let command = "";

const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function hereDocument(text) {
  let end = "END";
  while (text.includes(end)) end += "_";
  return `<<'${end}'\n${text.replace(/\n$/, "")}\n${end}`;
}

const tablePart = (table) =>
  table instanceof File
    ? `-F ${shellWord(`table=@"${table.name.replace(/["\\]/g, "\\$&")}"`)}`
    : `-F table=@- ${hereDocument(table)}`;

/** The key itself is never shown. */
export function showCurl({ path, body, table, options }, hasKey) {
  const fields = Object.entries(body).filter(([, value]) => value !== undefined);
  const lines = fields.map((field) => field.map((part) => JSON.stringify(part)).join(": "));
  const parts = { request: `{\n    ${lines.join(",\n    ")}}`, ...options };
  const words = [
    `curl ${shellWord(new URL(path, document.baseURI).href)}`,
    hasKey && '-H "Authorization: Bearer $ESTIMAND_API_KEY"',
    // Unlike -F, --form-string gives no meaning to a semicolon in a name.
    ...Object.entries(parts).map((part) => `--form-string ${shellWord(part.join("="))}`),
    tablePart(table),
  ];
  command = words.filter(Boolean).join(" \\\n  ");
  const rest = command.length > LONG_TEXT ? "\n… (the button copies all of it)" : "";
  byId("curl").textContent = command.slice(0, LONG_TEXT) + rest;
  byId("copy").textContent = "Copy as curl";
  byId("request").hidden = false;
}

export function hideCurl() {
  byId("request").hidden = true;
}

export async function copyCurl() {
  if (byId("request").hidden) return;
  try {
    await navigator.clipboard.writeText(command);
    byId("copy").textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from a page served over plain HTTP.
    byId("curl").textContent = command;
    getSelection().selectAllChildren(byId("curl"));
    byId("copy").textContent = "Selected: now copy it";
  }
}
