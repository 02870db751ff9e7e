// The request as a command for a POSIX shell.

import { byId } from "./dom.js";

// Well within what a system allows in one argument, and what a page lays out quickly.
const LONG_TEXT = 20_000;
let command = "";

const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function hereDocument(text) {
  let end = "END";
  while (text.includes(end)) end += "_";
  return `<<'${end}'\n${text.trimEnd()}\n${end}`;
}

function payload(json, table, decimal) {
  if (!table) {
    const data = json.length > LONG_TEXT ? `@- ${hereDocument(json)}` : shellWord(json);
    return ["-H 'Content-Type: application/json'", `-d ${data}`];
  }
  const file = table instanceof File && `table=@"${table.name.replace(/["\\]/g, "\\$&")}"`;
  return [
    // Unlike -F, --form-string gives no meaning to a semicolon in a name.
    `--form-string ${shellWord(`request=${json}`)}`,
    decimal && `-F decimal=${decimal}`,
    file ? `-F ${shellWord(file)}` : `-F table=@- ${hereDocument(table)}`,
  ];
}

/** The key itself is never shown. */
export function showCurl({ path, body, table, decimal }, hasKey) {
  const fields = Object.entries(body).filter(([, value]) => value !== undefined);
  const lines = fields.map((field) => field.map((part) => JSON.stringify(part)).join(": "));
  const words = [
    `curl ${shellWord(new URL(path, document.baseURI).href)}`,
    hasKey && '-H "Authorization: Bearer $ESTIMAND_API_KEY"',
    ...payload(`{\n    ${lines.join(",\n    ")}}`, table, decimal),
  ];
  command = words.filter(Boolean).join(" \\\n  ");
  const rest = command.length > LONG_TEXT ? "\n… (the button copies all of it)" : "";
  byId("curl").textContent = command.slice(0, LONG_TEXT) + rest;
  byId("copy").textContent = "Copy as curl";
  byId("request").hidden = false;
}

byId("copy").addEventListener("click", async ({ target }) => {
  try {
    await navigator.clipboard.writeText(command);
    target.textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from a page served over plain HTTP.
    byId("curl").textContent = command;
    getSelection().selectAllChildren(byId("curl"));
    target.textContent = "Selected: now copy it";
  }
});
