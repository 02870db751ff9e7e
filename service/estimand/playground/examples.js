// Worked examples. Their data is simulated or made up.

export const EXAMPLES = [
  {
    name: "Lifetimes",
    story:
      "How long do these pumps last? Some are still running, so their hours are only a lower bound." +
      " The prior says that pumps wear out. quantile(0.1) is the age by which a tenth have failed.",
    data: "pumps.csv",
    values: {
      family: "weibull",
      observations: "hours",
      censored: "status",
      equals: "running",
      derived: "quantile(0.1)",
    },
    prior: {
      shape: { family: "gamma", shape: 16, rate: 6 },
      scale: { family: "normal", mu: 5000, sigma: 1000 },
    },
  },
  {
    name: "Coin tosses",
    story: "Five heads in twelve tosses, with a mild belief that the coin is fair.",
    data: "coin.txt",
    values: { family: "bernoulli" },
    prior: { p: { family: "beta", alpha: 2, beta: 2 } },
  },
  {
    name: "Regression",
    story: "What raises the harvest of sixty tomato beds? Text columns become contrasts.",
    data: "harvest.csv",
    values: { family: "normal", observations: "harvest" },
    predictors: ["water", "compost", "soil", "site"],
    prior: { coef: { family: "normal", mu: 0, sigma: 1 } },
  },
  {
    name: "Which family?",
    story: "Ninety repair times, in hours. Every family that suits them is fitted and ranked.",
    data: "repairs.txt",
    values: { task: "rank" },
  },
  {
    name: "A/B test",
    story: "Three versions of a sign-up page. Which is best, and what would a wrong choice cost?",
    data: "signups.csv",
    values: {
      task: "compare",
      family: "binomial",
      observations: "signups",
      trials: "visitors",
      groups: "page",
      baseline: "current",
      quantity: "p",
    },
  },
];
