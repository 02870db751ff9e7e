// Errors, shown at the control that caused them and again in place of the answer.

import { button, byId, html } from "./dom.js";
import { Mistake } from "./mistake.js";
import { notice, remedyButtons } from "./views/parts.js";
import { reword } from "./wording.js";

const MOST_SHOWN = 3;

export function clearFaults() {
  for (const message of document.querySelectorAll(".mistake")) message.remove();
  for (const control of document.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-errormessage");
  }
}

/** Marks the controls, and returns the notice for the results. `apply` takes a remedy's values. */
export function showFaults(error, form, apply) {
  const mistakes = error instanceof Mistake ? [error] : mistakesOf(error.problem ?? {}, form);
  const controls = mistakes.map((mistake, place) => mark(mistake, `mistake-${place}`, apply));
  if (!mistakes.length) {
    const { text, remedies } = reword(error.message, form);
    const title = error.problem?.title ?? "The page failed";
    return notice("failure", `${title}.`, html("p", {}, text), remedyButtons(remedies, apply));
  }
  return notice(
    "failure",
    "No answer yet.",
    mistakes.map(({ message }, place) =>
      html("p", {}, controls[place] && `${nameOf(controls[place])}: `, message),
    ),
    controls[0] && button("Go to the field", () => controls[0].focus(), { class: "link" }),
  );
}

/** A reply is a 200 even where some methods refuse a field, such as a prior that MLE ignores. */
export function markParts(reply, form, apply) {
  const refused = Object.values(reply).find((part) => part?.error?.errors);
  const mistakes = mistakesOf(refused?.error ?? {}, form);
  mistakes.forEach((each, place) => mark(each, `mistake-${place}`, apply));
}

const nameOf = (control) =>
  control.dataset.name ?? control.ariaLabel ?? control.labels[0].firstChild.textContent.trim();

function mistakesOf({ code, detail, errors = [] }, form) {
  if (code === "unauthorized") {
    const isGiven = byId("form").elements.key.value;
    const message = isGiven
      ? "This key was not accepted."
      : "Enter one of this service's API keys.";
    return [new Mistake("key", message)];
  }
  const faults = code === "malformed" ? [{ pointer: "data", message: detail }] : errors;
  // Rows that fail alike share one message, which names the first of them.
  const alike = Map.groupBy(faults, ({ message }) => message.replace(/, (line|row) \d+/, ""));
  return [...alike.values()].slice(0, MOST_SHOWN).map(([{ pointer, message }]) => {
    const { text, remedies } = reword(message, form);
    const isAboutCell = /^column .*, (line|row) \d+:/.test(message);
    return new Mistake(isAboutCell ? "data" : pointer, text, remedies);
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
  if (!/^(data|\/observations|\/histogram)/.test(pointer)) return null;
  return byId("file").hidden ? byId("form").elements.text : byId("remove");
}

function mark({ pointer, message, remedies }, id, apply) {
  const control = controlAt(pointer);
  if (!control) return null;
  const choices = remedyButtons(remedies, (values) => {
    control.focus();
    apply(values);
  });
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
