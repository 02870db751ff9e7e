// Errors, shown at the control that caused them and again in place of the answer.

import { byId, html } from "./dom.js";
import { DECIMAL_REMEDIES, Mistake } from "./mistake.js";
import { notice } from "./views/parts.js";

const MOST_SHOWN = 3;

export function clearFaults() {
  for (const message of document.querySelectorAll(".mistake")) message.remove();
  for (const control of document.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-errormessage");
  }
}

/** Marks the controls, and returns the notice for the results. `apply` takes a remedy's values. */
export function showFaults(error, apply) {
  const mistakes = error instanceof Mistake ? [error] : mistakesOf(error.problem ?? {});
  const controls = mistakes.map((mistake, place) => mark(mistake, `mistake-${place}`, apply));
  const title =
    error.problem?.title ?? (mistakes.length ? "The form is not ready" : "The page failed");
  const click = () => controls[0].focus();
  return notice(
    "failure",
    `${title}.`,
    (mistakes.length ? mistakes : [error]).map(({ message }, place) =>
      html("p", {}, controls[place] && `${nameOf(controls[place])}: `, message),
    ),
    controls[0] && html("button", { type: "button", class: "link", click }, "Go to the field"),
  );
}

/** A reply is a 200 even where some methods refuse a field, such as a prior that MLE ignores. */
export function markParts(reply, apply) {
  const refused = Object.values(reply).find((part) => part?.error?.errors);
  mistakesOf(refused?.error ?? {}).forEach((each, place) => mark(each, `mistake-${place}`, apply));
}

const nameOf = (control) =>
  control.dataset.name ?? control.ariaLabel ?? control.labels[0].innerText.split("\n")[0];

function mistakesOf({ code, detail, errors = [] }) {
  if (code === "unauthorized") return [new Mistake("key", "Enter one of this service's API keys.")];
  if (code === "malformed") return [new Mistake("data", detail)];
  return errors.slice(0, MOST_SHOWN).map(({ pointer, message }) => {
    const [cause, wayOut] = message.split("; state the decimal mark");
    if (wayOut)
      return new Mistake("data", `${cause}. Which mark does the table use?`, DECIMAL_REMEDIES);
    const [, row] = pointer.match(/^\/observations\/(\d+)$/) ?? [];
    const isLocated = message.startsWith("column ");
    const remedies = message.includes("drop_missing")
      ? [{ label: "Drop such rows", values: { drop_missing: true } }]
      : [];
    return new Mistake(
      pointer,
      row && !isLocated ? `value ${Number(row) + 1}: ${message}` : message,
      remedies,
    );
  });
}

/** The visible control whose pointer is the longest prefix of this one; failing that, the data. */
function controlAt(pointer) {
  const visible = [...document.querySelectorAll("[data-pointer]")].filter(
    (each) => !each.closest("[hidden]"),
  );
  for (let steps = pointer.split("/"); steps.length; steps.pop()) {
    const found = visible.find(({ dataset }) =>
      dataset.pointer.split(" ").includes(steps.join("/")),
    );
    if (found) return found;
  }
  if (!/^(data|\/observations)/.test(pointer)) return null;
  return byId("file").hidden ? byId("form").elements.text : byId("remove");
}

function mark({ pointer, message, remedies }, id, apply) {
  const control = controlAt(pointer);
  if (!control) return null;
  const buttons = remedies.map(({ label, values }) => {
    const click = () => {
      control.focus();
      apply(values);
    };
    return html("button", { type: "button", click }, label);
  });
  const choices = buttons.length > 0 && html("div", { class: "remedies" }, buttons);
  const holder = control.closest(".prior-row") ?? control.closest(".field, .check");
  control.closest("details")?.setAttribute("open", "");
  endOfRow(holder).after(html("div", { id, class: "mistake" }, message, choices));
  control.setAttribute("aria-invalid", "true");
  control.setAttribute("aria-errormessage", id);
  return control;
}

/** A message spans the form, so it goes after the field that stands beside this one, if any. */
function endOfRow(holder) {
  const beside = [...holder.parentElement.children].filter(
    (each) => !each.hidden && each.offsetTop === holder.offsetTop,
  );
  return beside.at(-1);
}
