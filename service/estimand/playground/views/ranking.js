// The reply of /v1/select.

import { button, html } from "../dom.js";
import * as format from "../format.js";
import { reword } from "../wording.js";
import { dataAgainstFit } from "./fit.js";
import * as parts from "./parts.js";

const CRITERIA = { aic: "AIC", aicc: "AICc", bic: "BIC" };
const FITS_DRAWN = 3;

export function rankingView(reply, context) {
  const lists = [
    { title: "Discrete families", fits: reply.discrete, whole: true },
    { title: "Continuous families", fits: reply.continuous, whole: false },
  ].filter(({ fits }) => fits.length);
  if (reply.preferred === "continuous") lists.reverse();
  return [
    !lists.length &&
      parts.notice("failure", "No family fits these data.", "The reasons are below."),
    lists.length > 1 &&
      parts.hint("Probabilities and densities do not compare, so the two kinds are ranked apart."),
    lists.map((list) => [ranking(list, reply.criterion, context), best(list, context)]),
    reply.skipped.length > 0 && skipped(reply.skipped, !lists.length, context),
  ];
}

function ranking({ title, fits, whole }, criterion, context) {
  const distance = (fit) => fit.goodness_of_fit?.[whole ? "chi_square" : "ks"];
  const hasDistance = fits.some((fit) => distance(fit) != null);
  const name = CRITERIA[criterion];
  const headings = ["Family", "Weight", name, `Δ${name}`, "Log likelihood"];
  if (hasDistance) headings.push(whole ? "χ²" : "KS distance");
  const rows = fits.map((fit) => {
    const { family, zeros = "", components = 1 } = fit;
    const choose = () =>
      context.apply({ task: "estimate", family, zeros, components: String(components) });
    const behind = fit[criterion] === null ? null : fit[criterion] - fits[0][criterion];
    return [
      button(nameOf(fit), choose, { class: "link" }),
      parts.share(fit.weight),
      format.fixed(fit[criterion], 1),
      format.fixed(behind, 1),
      format.fixed(fit.log_likelihood, 2),
      ...(hasDistance ? [format.number(distance(fit))] : []),
    ];
  });
  return parts.card(
    title,
    parts.hint(`${parts.rowsUsed(fits[0])}. Choose a family to estimate it.`),
    parts.warnings(fits[0].warnings, context, `Even the best, ${nameOf(fits[0])}, has a warning:`),
    parts.table(title, headings, rows),
  );
}

const nameOf = (fit) => parts.modelName(fit.family, fit);

function best({ fits, whole }, { observed }) {
  const drawn = fits.slice(0, FITS_DRAWN).filter((fit) => fit.curves?.fit);
  if (!drawn.length) return null;
  const described = drawn.map((fit, place) => ({
    label: nameOf(fit),
    tone: parts.SERIES_TONES[place],
    curve: fit.curves.fit,
  }));
  return dataAgainstFit({
    result: drawn[0],
    fits: described,
    title: observed,
    whole,
    hasAtom: Boolean(drawn[0].zeros),
  });
}

function skipped(families, open, { form }) {
  const reasons = families.map((each) => [
    html("dt", {}, nameOf(each)),
    html("dd", {}, reword(each.reason, form).text),
  ]);
  return html(
    "details",
    { class: "card", open: open ? "" : null },
    html("summary", {}, `Families left out: ${families.length}`),
    html("dl", {}, reasons),
  );
}
