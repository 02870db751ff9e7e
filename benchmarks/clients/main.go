// A regression, a chained update, a reply with parts and a refusal, through the generated client.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	estimand "example.com/study/estimand"
)

func must[T any](value T, _ any, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	configuration := estimand.NewConfiguration()
	configuration.Servers = estimand.ServerConfigurations{{URL: os.Args[1]}}
	api, background := estimand.NewAPIClient(configuration).EstimationAPI, context.Background()

	regression := estimand.NewMleRequest(estimand.NORMAL)
	regression.Observations = []any{3.1, 5.6, 6.8, 9.9, 10.7}
	regression.Predictors = map[string][]float64{"dose": {1, 2, 3, 4, 5.000000001}}
	fit := must(api.Mle(background).MleRequest(*regression).Execute())
	slope := fit.Parameters["coef[dose]"]

	// A lognormal prior has the fields of a normal one, and must come back as it went.
	sampled := estimand.NewBayesRequest()
	sampled.SetFamily(estimand.POISSON)
	sampled.Observations, sampled.Exposure = []any{3, 1, 4}, 2
	sampled.SetSeed(1<<62 + 1)
	sampled.SetPrior(map[string]estimand.Distribution{
		"rate": {LognormalPrior: estimand.NewLognormalPrior("lognormal", 0)},
	})
	sampled.Prior["rate"].LognormalPrior.SetSigma(1)
	echoed := must(api.Bayes(background).BayesRequest(*sampled).Execute())

	prior := map[string]estimand.Distribution{"p": {BetaPrior: estimand.NewBetaPrior("beta", 2, 2)}}
	for _, tosses := range [][]any{{1, 1, 0}, {1, 0, 0, 0}} {
		update := estimand.NewBayesRequest()
		update.SetFamily(estimand.BERNOULLI)
		update.Observations = tosses
		update.SetPrior(prior)
		prior = must(api.Bayes(background).BayesRequest(*update).Execute()).GetPosterior()
	}

	grouped := estimand.NewGroupsMleRequest(estimand.NORMAL, []any{"a", "a", "b", "b"})
	grouped.Observations = []any{1, 3, 5, 5}
	groups := must(api.GroupsMle(background).GroupsMleRequest(*grouped).Execute()).Groups
	mean := groups["a"].MleResult.Parameters["mu"]

	bad := estimand.NewMleRequest(estimand.BERNOULLI)
	bad.Observations = []any{1, 2}
	_, _, err := api.Mle(background).MleRequest(*bad).Execute()
	problem := err.(*estimand.GenericOpenAPIError).Model().(estimand.Problem)

	json.NewEncoder(os.Stdout).Encode(map[string]any{
		"slope":     slope.GetEstimate(),
		"echoed":    []any{echoed.Diagnostics.Seed, echoed.GetPrior()["rate"].LognormalPrior.Family},
		"posterior": []any{prior["p"].BetaPrior.Alpha, prior["p"].BetaPrior.Beta},
		"groups":    []any{mean.GetEstimate(), groups["b"].Failure.Error.Code},
		"refusal":   []any{problem.Code, problem.Errors[0].Pointer},
	})
}
