// The data: shown in the text box or as a file, and described by the service.

import { post } from "./client.js";
import { byId } from "./dom.js";

const READING_OPTIONS = ["decimal", "delimiter", "encoding", "sheet", "totals"];
const box = byId("form").elements.text;
let last = null;

export function showData(data) {
  const isFile = data instanceof File;
  box.hidden = isFile;
  byId("file").hidden = !isFile;
  byId("file-name").textContent = isFile ? data.name : "";
  if (!isFile && box.value !== data) box.value = data;
}

/** The parts of a form that say how to read the table. */
export const readingOptions = (values) =>
  Object.fromEntries(
    READING_OPTIONS.flatMap((name) => (values[name] ? [[name, values[name]]] : [])),
  );

/** The reply of /v1/columns, which is asked again only when the data or its options change. */
export async function describe(table, options, key, signal) {
  const spelt = JSON.stringify(options);
  if (last?.table !== table || last.spelt !== spelt) {
    const description = await post({ path: "v1/columns", table, options }, key, signal);
    last = { table, spelt, description };
  }
  return last.description;
}

/** The service gives a pasted list a header of its own, so value n stands on its line n + 1. */
export const isList = ({ columns, header_line }) =>
  columns.length === 1 && columns[0].name === "column 1" && header_line === 1;
