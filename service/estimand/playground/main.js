// Wires the page: every change arranges the form, sends its request and shows the reply.

import { loadCatalogue } from "./catalogue.js";
import { post } from "./client.js";
import { showCurl } from "./curl.js";
import { byId, html, offer } from "./dom.js";
import { EXAMPLES } from "./examples.js";
import { clearFaults, markParts, showFaults } from "./faults.js";
import { arrange, choosePredictors, fields, fill, readRequest } from "./form.js";
import * as format from "./format.js";
import { setPriors } from "./priors.js";
import * as source from "./source.js";
import { comparisonView } from "./views/comparison.js";
import { estimateView } from "./views/estimate.js";
import { hint } from "./views/parts.js";
import { rankingView } from "./views/ranking.js";

const VIEWS = { estimate: estimateView, rank: rankingView, compare: comparisonView };
const TYPING_PAUSE_MS = 400;
const USUAL = {
  task: "estimate",
  family: "normal",
  derived: "",
  quantity: "",
  censored: "",
  equals: "",
  baseline: "",
};

let catalogue = null;
let running = new AbortController();
let typing = 0;
/** What the open example set and the user has not touched; it must not outlive the example's data. */
let borrowed = new Set();

/** Do `prepare`, then answer the form. A later call overtakes this one. */
async function run(prepare) {
  const { signal } = begin();
  try {
    if (!catalogue) {
      catalogue = await loadCatalogue(fields.key.value, fields.family);
      prepare ??= source.isEmpty() ? showExample(EXAMPLES[0]) : null;
    }
    await prepare?.(signal);
    signal.throwIfAborted();
    const header = arrange(catalogue);
    byId("reading").textContent = "";
    byId("request").hidden = true;
    if (source.isEmpty())
      return finish(hint("Paste some numbers, drop a CSV file or pick an example."), "");
    await answer(await readRequest(header), signal);
  } catch (error) {
    if (signal.aborted) return;
    if (error.problem?.code === "unauthorized") byId("access").hidden = false;
    finish([], "No answer");
    byId("answer").append(showFaults(error, apply));
  }
}

function begin() {
  clearTimeout(typing);
  running.abort();
  byId("answer").ariaBusy = true;
  byId("status").textContent = "Working…";
  return (running = new AbortController());
}

async function answer(request, signal) {
  signal.throwIfAborted();
  showCurl(request, Boolean(fields.key.value));
  const started = performance.now();
  const reply = await post(request, fields.key.value, signal);
  signal.throwIfAborted();
  const took = Math.round(performance.now() - started);
  if (reply.groups) offer(fields.baseline, Object.keys(reply.groups), "none");
  const view = VIEWS[request.task](reply, {
    apply,
    body: request.body,
    level: format.level(request.body.level),
    observed: request.table ? request.body.observations : "value",
    family: catalogue.families.get(request.body.family),
  });
  finish(view, `Answered in ${format.count(took)} ms`);
  markParts(reply, apply);
}

function finish(view, status) {
  clearFaults();
  byId("answer").replaceChildren(...[view].flat(Infinity).filter(Boolean));
  byId("answer").ariaBusy = false;
  byId("status").textContent = status;
}

/** On a narrow screen they are below the form. */
function revealResults() {
  const isBelow = byId("results").offsetTop > byId("form").offsetTop;
  if (!isBelow || document.querySelector(".mistake")) return;
  byId("results").focus({ preventScroll: true });
  byId("results").scrollIntoView();
}

function apply(values) {
  if ("text" in values) source.closeFile();
  if (byId("answer").contains(document.activeElement)) byId("results").focus();
  fill(values);
  touch(...Object.keys(values));
  run();
}

function touch(...names) {
  for (const name of names) borrowed.delete(name);
  tell(null);
}

function tell(example) {
  byId("story").textContent = example?.story;
  byId("story").hidden = !example;
  for (const button of byId("examples").children)
    button.ariaPressed = button.textContent === example?.name;
}

const showExample = (example) => async (signal) => {
  const response = await fetch(`playground/examples/${example.data}`, { signal });
  const [text, key] = [await response.text(), fields.key.value];
  byId("form").reset();
  source.closeFile();
  fill({ ...USUAL, ...example.values, text, key });
  arrange(catalogue);
  choosePredictors(example.predictors ?? []);
  arrange(catalogue);
  setPriors(example.prior ?? {});
  borrowed = new Set([...Object.keys(example.values), "priors"]);
  tell(example);
};

/** New data starts afresh: what was said about the old would be silently wrong for it. */
function forgetData() {
  const usual = Object.entries(USUAL).filter(([name]) => borrowed.has(name));
  fill({ ...Object.fromEntries(usual), header: "", decimal: "" });
  if (borrowed.has("priors")) setPriors({});
  touch(...borrowed);
}

function openFile(file) {
  forgetData();
  run(() => source.openFile(file));
}

byId("form").addEventListener("input", ({ target }) => {
  if (target.type === "file" || target === fields.key) return;
  if (target === fields.text && source.isEmpty()) forgetData();
  if (target === fields.groups) offer(fields.baseline, [], "none");
  touch(target.closest("#priors") ? "priors" : target.name);
  if (catalogue) arrange(catalogue);
  begin();
  typing = setTimeout(run, target.matches("select, [type]") ? 0 : TYPING_PAUSE_MS);
});

fields.text.addEventListener(
  "beforeinput",
  ({ target: { selectionStart, selectionEnd, value } }) => {
    if (selectionEnd - selectionStart >= value.trim().length && value.trim()) forgetData();
  },
);

byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  run().then(revealResults);
});

byId("choose").addEventListener("click", () => byId("picker").click());

byId("picker").addEventListener("change", ({ target }) => {
  if (target.files.length) openFile(target.files[0]);
  target.value = "";
});

byId("remove").addEventListener("click", () => {
  source.closeFile();
  fill({ text: "" });
  forgetData();
  fields.text.focus();
  run();
});

for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    if (type === "drop") openFile(event.dataTransfer.files[0]);
  });
}

byId("examples").append(
  ...EXAMPLES.map((example) =>
    html(
      "button",
      { type: "button", click: () => run(showExample(example)).then(revealResults) },
      example.name,
    ),
  ),
);
offer(fields.baseline, [], "none");
run();
