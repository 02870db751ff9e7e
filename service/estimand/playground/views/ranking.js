// The reply of /v1/select.

import { html } from "../dom.js";
import * as format from "../format.js";
import { dataAgainstFit } from "./fit.js";
import * as parts from "./parts.js";

const CRITERIA = { aic: "AIC", aicc: "AICc", bic: "BIC" };
const FITS_DRAWN = 3;

export function rankingView(reply, context) {
  const lists = [
    { title: "Discrete families", fits: reply.discrete, whole: true },
    { title: "Continuous families", fits: reply.continuous, whole: false },
  ].filter(({ fits }) => fits.length);
  return [
    !lists.length &&
      parts.notice("failure", "No family fits these data.", "The reasons are below."),
    lists.length > 1 &&
      parts.hint("Probabilities and densities do not compare, so the two kinds are ranked apart."),
    lists.map((list) => [ranking(list, reply.criterion, context), best(list, context)]),
    reply.skipped.length > 0 && skipped(reply.skipped, !lists.length),
  ];
}

function ranking({ title, fits, whole }, criterion, { apply }) {
  const distance = (fit) => fit.goodness_of_fit[whole ? "chi_square" : "ks"];
  const hasDistance = fits.some((fit) => distance(fit) != null);
  const headings = ["Family", "Weight", `Δ${CRITERIA[criterion]}`, "Log likelihood"];
  if (hasDistance) headings.push(whole ? "χ²" : "KS distance");
  const rows = fits.map((fit) => {
    const click = () => apply({ task: "estimate", family: fit.family });
    const behind = fit[criterion] === null ? null : fit[criterion] - fits[0][criterion];
    return [
      html("button", { type: "button", class: "link", click }, fit.family),
      parts.share(fit.weight),
      format.fixed(behind, 1),
      format.fixed(fit.log_likelihood, 2),
      ...(hasDistance ? [format.number(distance(fit))] : []),
    ];
  });
  return parts.card(
    title,
    parts.hint(`${parts.rowsUsed(fits[0])}. Choose a family to estimate it.`),
    parts.table(title, headings, rows),
    parts.warnings(fits[0].warnings.map(({ message }) => `${fits[0].family}: ${message}`)),
  );
}

function best({ fits, whole }, { observed }) {
  const drawn = fits.slice(0, FITS_DRAWN).filter((fit) => fit.curves?.fit);
  if (!drawn.length) return null;
  const described = drawn.map(({ family, curves }, place) => ({
    label: family,
    tone: parts.SERIES_TONES[place],
    curve: curves.fit,
  }));
  return dataAgainstFit({ result: drawn[0], fits: described, title: observed, whole });
}

function skipped(families, open) {
  const reasons = families.map(({ family, reason }) => [
    html("dt", {}, family),
    html("dd", {}, reason),
  ]);
  return html(
    "details",
    { class: "card", open: open ? "" : null },
    html("summary", {}, `Families left out: ${families.length}`),
    html("dl", {}, reasons),
  );
}
