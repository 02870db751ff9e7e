// An MLE, a chained conjugate update and a refusal, through the generated types.
import createClient from "openapi-fetch";
import type { components, paths } from "./estimand.js";

declare const process: { argv: string[] };

const client = createClient<paths>({ baseUrl: process.argv[2] });

const fit = await client.POST("/v1/mle", {
  body: { family: "bernoulli", observations: [1, 0, 0, 1, 0] },
});

let prior: components["schemas"]["Prior"] | undefined = {
  p: { family: "beta", alpha: 2, beta: 2 },
};
for (const observations of [[1, 1, 0], [1, 0, 0, 0]]) {
  const body: components["schemas"]["BayesRequest"] = { family: "bernoulli", observations, prior };
  prior = (await client.POST("/v1/bayes", { body })).data?.posterior;
}
const p = prior?.p;

const refused = await client.POST("/v1/mle", {
  body: { family: "bernoulli", observations: [1, 2] },
});

// @ts-expect-error The types know the families.
const misspelt: components["schemas"]["MleRequest"] = { family: "bernouli" };

console.log(
  JSON.stringify({
    estimate: fit.data?.parameters.p.estimate,
    posterior: p?.family === "beta" ? [p.alpha, p.beta] : null,
    refusal: [refused.error?.code, refused.error?.errors?.[0].pointer],
  }),
);
