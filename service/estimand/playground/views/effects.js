// Random effects: how far each label departs from the coefficients.

import { html } from "../dom.js";
import { legend } from "../plots/chart.js";
import { forest } from "../plots/forest.js";
import * as parts from "./parts.js";

/** From the fullest method that has them. Every plot keeps the order of the first. */
export function effectsCards(answered) {
  const method = answered.findLast(({ result }) => result.random_effects);
  return Object.entries(method?.result.random_effects ?? {}).map(([factor, byLabel]) => {
    const terms = Object.keys(Object.values(byLabel)[0]);
    const size = ([, effects]) => parts.centre(effects[terms[0]]);
    const members = Object.entries(byLabel).sort((a, b) => size(b) - size(a));
    const plots = terms.map((term) => {
      const rows = members.map(([label, { [term]: effect }]) => ({
        label,
        marks: [{ tone: method.tone, value: parts.centre(effect), interval: effect.interval }],
      }));
      const title = `departure from the common ${term === "intercept" ? term : `slope of ${term}`}`;
      return forest({ description: `Each ${factor}'s ${term}`, title, rows, reference: 0 });
    });
    return parts.card(
      `Random effects of ${factor}`,
      legend([{ ...method, kind: "span" }]),
      html("div", { class: "plots" }, plots),
    );
  });
}
