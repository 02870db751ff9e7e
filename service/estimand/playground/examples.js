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
      priors: {
        family: "weibull",
        parameters: {
          shape: { family: "gamma", shape: 16, rate: 6 },
          scale: { family: "normal", mu: 5000, sigma: 1000 },
        },
      },
    },
  },
  {
    name: "Coin tosses",
    story: "Five heads in twelve tosses, with a mild belief that the coin is fair.",
    data: "coin.txt",
    values: {
      family: "bernoulli",
      priors: { family: "bernoulli", parameters: { p: { family: "beta", alpha: 2, beta: 2 } } },
    },
  },
  {
    name: "Regression",
    story: "What raises the harvest of sixty tomato beds? Text columns become contrasts.",
    data: "harvest.csv",
    values: {
      family: "normal",
      observations: "harvest",
      predictors: ["water", "compost", "soil", "site"],
      priors: { family: "normal", parameters: { coef: { family: "normal", mu: 0, sigma: 1 } } },
    },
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
  {
    name: "Revenue",
    story:
      "Which checkout earns more a visitor? Most visitors buy nothing, so the zeros get a share of" +
      " their own, and a lognormal describes what the buyers spend. mean() combines the two.",
    data: "revenue.csv",
    values: {
      task: "compare",
      family: "lognormal",
      zeros: "hurdle",
      observations: "revenue",
      groups: "checkout",
      baseline: "A",
    },
  },
  {
    name: "Latency",
    story:
      "What is the 99th percentile, when only a histogram of milliseconds was kept? Cache hits are" +
      " fast and misses slow, so the model has two components.",
    data: "latency.csv",
    values: { family: "lognormal", components: "2", derived: "quantile(0.99)" },
  },
  {
    name: "Repeated measures",
    story:
      "How fast does grip strength return? Sixteen patients were measured weekly. Each has a level" +
      " and a slope of their own, so their rows do not count as independent.",
    data: "grip.csv",
    values: {
      family: "normal",
      observations: "grip",
      predictors: ["week"],
      random: "patient",
      slope: "week",
    },
  },
];
