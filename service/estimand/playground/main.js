// Wires the page: every change settles the form, sends its request and shows the reply.

import { loadCatalogue } from "./catalogue.js";
import * as user from "./choices.js";
import { post } from "./client.js";
import { copyCurl, hideCurl, showCurl } from "./curl.js";
import { button, byId } from "./dom.js";
import { EXAMPLES } from "./examples.js";
import { clearFaults, markParts, showFaults } from "./faults.js";
import { fields, listFamilies, showForm } from "./form.js";
import * as format from "./format.js";
import { load } from "./memory.js";
import { showReading } from "./reading.js";
import { requestOf } from "./request.js";
import { settle } from "./settle.js";
import { describe, isList, readingOptions, showData } from "./source.js";
import { comparisonView } from "./views/comparison.js";
import { estimateView } from "./views/estimate.js";
import { hint } from "./views/parts.js";
import { rankingView } from "./views/ranking.js";

const VIEWS = { estimate: estimateView, rank: rankingView, compare: comparisonView };
const TYPING_PAUSE_MS = 400;

let catalogue = null;
let form = null;
let running = new AbortController();
let typing = 0;
/** Settles once the latest run has spelt out its request, or has failed to. */
let prepared = null;

const key = () => fields.key.value.trim();

function begin() {
  clearTimeout(typing);
  typing = 0;
  running.abort();
  byId("answer").ariaBusy = true;
  byId("status").textContent = "Working…";
  return (running = new AbortController()).signal;
}

/** Answers the form, after opening `example` if one is given. A later call overtakes this one. */
async function run(example) {
  const signal = begin();
  try {
    const request = await (prepared = prepare(example, signal));
    if (request) await answer(request, signal);
    else finish(hint("Paste some numbers, drop a file or pick an example."), "");
  } catch (error) {
    if (signal.aborted) return;
    if (error.problem?.code === "unauthorized") byId("access").hidden = false;
    showReading(form, null, apply);
    finish([], "No answer");
    byId("answer").append(showFaults(error, form, apply));
  }
}

async function prepare(example, signal) {
  if (example) {
    const response = await fetch(`playground/examples/${example.data}`, { signal });
    user.openExample(example, await response.text());
    byId("more").open = "components" in example.values;
  }
  user.keepInHistory();
  showStory();
  const { data } = user.choices();
  showData(data);
  let [table, request] = [null, null];
  try {
    if (!catalogue) listFamilies((catalogue = await loadCatalogue(key())));
    if (user.hasData()) table = await describe(data, readingOptions(user.binding()), key(), signal);
  } finally {
    signal.throwIfAborted();
    arrange(table);
    hideCurl();
  }
  if (table) showCurl((request = requestOf(form, data)), Boolean(key()));
  else showReading(form, null, apply);
  return request;
}

function arrange(table) {
  form = settle(table, catalogue, user.binding(), user.choices().lent);
  showForm(form, catalogue, user.state);
}

async function answer(request, signal) {
  const started = performance.now();
  const reply = await post(request, key(), signal);
  signal.throwIfAborted();
  const took = Math.round(performance.now() - started);
  if (reply.groups) {
    const groupLabels = new Map([[form.values.groups, Object.keys(reply.groups)]]);
    arrange({ ...form.table, groupLabels });
  }
  showReading(form, reply.table, apply);
  const view = VIEWS[form.values.task](reply, {
    apply,
    form,
    body: request.body,
    level: format.level(request.body.level),
    observed: isList(form.table) || form.isHistogram ? "value" : form.outcome.name,
  });
  finish(view, `Answered in ${format.count(took)} ms`);
  markParts(reply, form, apply);
}

function finish(view, status) {
  clearFaults();
  byId("answer").replaceChildren(...[view].flat(Infinity).filter(Boolean));
  byId("answer").ariaBusy = false;
  byId("status").textContent = status;
}

function showStory() {
  const example = EXAMPLES.find(({ name }) => name === user.choices().example);
  byId("story").textContent = example?.story;
  byId("story").hidden = !example;
  byId("undo").hidden = !user.hasDataSetAside();
  for (const each of byId("examples").children)
    each.ariaPressed = each.textContent === example?.name;
}

/** On a narrow screen they are below the form. */
function revealResults() {
  const isBelow = byId("results").offsetTop > byId("form").offsetTop;
  if (!isBelow || document.querySelector(".mistake")) return;
  byId("results").focus({ preventScroll: true });
  byId("results").scrollIntoView();
}

function apply(values) {
  if (byId("answer").contains(document.activeElement)) byId("results").focus();
  if (values.components > 1) byId("more").open = true;
  user.state(values);
  run();
}

async function openFile(file) {
  begin();
  // A file that cannot be read, such as a folder, fails again when it is sent, and is reported then.
  user.setData(await load(file).catch(() => file));
  run();
}

byId("form").addEventListener("input", ({ target }) => {
  if (target.type === "file" || target === fields.key) return;
  if (target === fields.text) user.setData(target.value);
  else if (target.name) {
    user.state({ [target.name]: target.type === "checkbox" ? target.checked : target.value });
  }
  if (target.matches("select, [type]")) return run();
  begin();
  typing = setTimeout(run, TYPING_PAUSE_MS);
});

fields.key.addEventListener("change", () => run());

byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  run().then(revealResults);
});

byId("copy").addEventListener("click", () => {
  if (typing) run();
  // The run itself reports a request that cannot be made.
  prepared.then(copyCurl, () => {});
});

byId("reference").addEventListener("click", ({ target: link }) => {
  // Where Back would lose the data, this page stays open.
  link.target = user.keepInHistory() ? "" : "_blank";
});

byId("undo").addEventListener("click", () => {
  user.returnToOwnData();
  byId("results").focus({ preventScroll: true });
  run();
});

byId("choose").addEventListener("click", () => byId("picker").click());

byId("picker").addEventListener("change", ({ target }) => {
  if (target.files.length) openFile(target.files[0]);
  target.value = "";
});

byId("remove").addEventListener("click", () => {
  user.setData("");
  run();
  fields.text.focus();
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
  ...EXAMPLES.map((example) => button(example.name, () => run(example).then(revealResults))),
);
arrange(null);
run(user.hasData() ? undefined : EXAMPLES[0]);
