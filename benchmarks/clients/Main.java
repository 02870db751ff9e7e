// A regression, a chained update, a reply with parts and a refusal, through the generated client.

import com.fasterxml.jackson.databind.DeserializationFeature;
import java.util.List;
import java.util.Map;
import org.openapitools.client.ApiClient;
import org.openapitools.client.ApiException;
import org.openapitools.client.api.EstimationApi;
import org.openapitools.client.model.*;

public class Main {
  public static void main(String[] arguments) throws Exception {
    var client = new ApiClient();
    client.updateBaseUri(arguments[0]);
    // Otherwise Jackson reads every group's result as a Failure.
    var mapper = client.getObjectMapper().enable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
    var api = new EstimationApi(client.setObjectMapper(mapper));

    var regression =
        new MleRequest()
            .family(FamilyName.NORMAL)
            .observations(List.of(3.1, 5.6, 6.8, 9.9, 10.7))
            .predictors(Map.of("dose", List.of(1, 2, 3, 4, 5.000000001)));
    var slope = api.mle(regression, null).getParameters().get("coef[dose]").getEstimate();

    // A lognormal prior has the fields of a normal one, and must come back as it went.
    var lognormal = new LognormalPrior().family(LognormalPrior.FamilyEnum.LOGNORMAL);
    var sampled =
        new BayesRequest()
            .family(FamilyName.POISSON)
            .observations(List.of(3, 1, 4))
            .exposure(2)
            .seed((1L << 62) + 1)
            .prior(Map.of("rate", new Distribution(lognormal.mu(0.0).sigma(1.0))));
    var echoed = api.bayes(sampled, null);
    var rate = echoed.getPrior().get("rate").getLognormalPrior();

    var beta = new BetaPrior().family(BetaPrior.FamilyEnum.BETA).alpha(2.0).beta(2.0);
    var prior = Map.of("p", new Distribution(beta));
    for (var tosses : List.of(List.<Object>of(1, 1, 0), List.<Object>of(1, 0, 0, 0))) {
      var update = new BayesRequest().family(FamilyName.BERNOULLI).observations(tosses);
      prior = api.bayes(update.prior(prior), null).getPosterior();
    }
    var p = prior.get("p").getBetaPrior();

    var grouped =
        new GroupsMleRequest()
            .family(FamilyName.NORMAL)
            .groups(List.of("a", "a", "b", "b"))
            .observations(List.of(1, 3, 5, 5));
    var groups = api.groupsMle(grouped, null).getGroups();
    var mean = groups.get("a").getMleResult().getParameters().get("mu").getEstimate();

    Problem problem = null;
    try {
      api.mle(new MleRequest().family(FamilyName.BERNOULLI).observations(List.of(1, 2)), null);
    } catch (ApiException refusal) {
      problem = mapper.readValue(refusal.getResponseBody(), Problem.class);
    }

    var found =
        Map.of(
            "slope", slope,
            "echoed", List.of(echoed.getDiagnostics().getSeed(), rate.getFamily()),
            "posterior", List.of(p.getAlpha(), p.getBeta()),
            "groups", List.of(mean, groups.get("b").getFailure().getError().getCode()),
            "refusal", List.of(problem.getCode(), problem.getErrors().get(0).getPointer()));
    System.out.println(mapper.writeValueAsString(found));
  }
}
