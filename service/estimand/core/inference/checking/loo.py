"""Leave-one-out cross-validation by Pareto-smoothed importance sampling.

Vehtari, Gelman and Gabry (2017): weighting posterior draws by 1 / p(yᵢ | θ) gives the posterior
without yᵢ, and the largest of those weights are replaced by quantiles of a fitted Pareto law.
"""

from collections.abc import Sequence

import numpy as np

from estimand.core import work
from estimand.core.engines.diagnostics.tails import fit_pareto, tail_length
from estimand.core.errors import InvalidRequest
from estimand.core.inference.checking.held_out import NODES, row_densities
from estimand.core.inference.checking.ties import distinct_rows
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, blocks
from estimand.core.numerics.roots import scaled_root
from estimand.core.numerics.special import log_sum_exp
from estimand.core.results.posterior import Loo

# With few rows one can move the posterior far, and its weights need many draws.
MOST_DRAWS = 16_000
# With fewer than the first, a row's tail of weights is too short to judge.
_LEAST_DRAWS, _AMPLE_DRAWS = 1_000, 3_000
# Rows × draws that are affordable: small tables spend them on more draws.
_CELLS = 3_000_000
# A row whose removal keeps this share of the effective draws has no tail worth smoothing.
_HARMLESS = 0.95
# Among so many rows, one whose log density has less posterior variance than this is left out by its
# first two cumulants. The next would add some 1e-5 at the most.
_MANY_ROWS, _SLIGHT = 10_000, 2e-3
# That screen must take this many times fewer evaluations than the draws do.
_WORTH_SCREENING = 4


def check_loo(model: Model) -> None:
    """Refuse, before any sampling, a request whose rows cannot be left out one by one."""
    if model.rows.summarised or not len(model.rows):
        raise InvalidRequest(("loo",), "needs the rows themselves; send `observations`")
    for parameter in model.layout.free_parameters:
        if parameter.edge_of_support:
            cause = f"without the most extreme row, {parameter.name} could go where no draw does"
            raise InvalidRequest(("loo",), f"would be wrong: {cause}; fix it, or leave out `loo`")
    cells = _cells_a_draw(model) * _LEAST_DRAWS
    model.problem.limits.check("max_prediction_cells", cells, "Rows × draws for `loo`")


def _cells_a_draw(model: Model) -> int:
    return len(model.rows) * (NODES if model.layout.effect_blocks else 1)


def leave_one_out(model: Model, points: Array, weights: Array, latent: Sequence[Array] = ()) -> Loo:
    """A row of weight w is w observations, of which one is left out (all of it, if w < 1).

    `latent` holds the draws of each factor's random effects.
    """
    count, frequencies = len(model.rows), model.rows.weights[0]
    # The more rows, the less any one of them moves the posterior, and the fewer draws show it.
    wanted = min(max(_CELLS // _cells_a_draw(model), _AMPLE_DRAWS), MOST_DRAWS)
    wanted = min(wanted, model.problem.limits.max_prediction_cells // _cells_a_draw(model))
    held_out, fitted, influential = np.empty(count), np.empty(count), np.arange(count)
    if not latent and count >= _MANY_ROWS and 0 < _WORTH_SCREENING * 2 * points.shape[1] < wanted:
        means, variances = _moments(model, points, weights)
        held_out = means + variances * (0.5 - np.minimum(frequencies, 1))
        fitted = means + variances / 2
        influential = np.flatnonzero(~(variances < min(_SLIGHT, variances.max())))
    kept = np.flatnonzero(weights[:wanted] > 1e-15 * weights.max())
    draws = points[kept], weights[kept] / weights[kept].sum(), [each[:, kept] for each in latent]
    distinct, places = _without_ties(model, influential)
    found, worst = _reweighted(model, distinct, *draws)
    fitted[influential], held_out[influential] = found[:, places]
    n, elpd = frequencies.sum(), frequencies @ held_out
    spread = frequencies @ (held_out - elpd / n) ** 2
    return Loo(
        elpd=float(elpd),
        std_error=float(np.sqrt(spread * n / (n - 1))) if n > 1 else np.nan,
        p_loo=float(frequencies @ fitted - elpd),
        max_pareto_k=float(worst),
    )


def _without_ties(model: Model, chosen: Index) -> tuple[Index, Index]:
    """One of each set of identical rows, as counts and bins have many, and each row's set."""
    if model.encoding is not None:
        return chosen, np.arange(len(chosen))
    rows = model.rows
    known = (rows.x, rows.censored, rows.low, rows.high, rows.floor, rows.ceiling)
    given = (rows.trials, rows.offset, rows.std_errors, np.minimum(rows.weights, 1))
    return distinct_rows((*known, *given), chosen)


def _reweighted(
    model: Model, chosen: Index, points: Array, weights: Array, latent: Sequence[Array]
) -> tuple[Array, float]:
    """Log predictive densities (2, chosen), given all rows and given the others; the largest k."""
    fitted, held_out = found = np.empty((2, len(chosen)))
    left_out, worst = np.minimum(model.rows.weights[0], 1), np.nan
    integrated = row_densities(model, points, latent) if latent else None
    for part in blocks(len(chosen), len(points), 2**17):
        rows = chosen[part]
        given = model.pointwise(points, rows).T if integrated is None else integrated[1][rows]
        log_density = np.array(given, dtype=float, order="C")
        work.LEAVE_OUT.charge(log_density.size)
        top = log_density.max(axis=1)
        log_density -= top[:, None]
        density = np.exp(log_density)
        log_density *= -left_out[rows, None]
        ratios = weights * np.exp(np.minimum(log_density, 300.0, out=log_density))
        worst = np.fmax(worst, _smooth(ratios, _HARMLESS / float(weights @ weights)))
        held_out[part] = top + np.log(np.vecdot(ratios, density) / ratios.sum(axis=1))
        if integrated is None:
            fitted[part] = top + np.log(density @ weights)
        else:
            fitted[part] = log_sum_exp(integrated[0][rows] + np.log(weights), axis=1)
    return found, worst


def _moments(model: Model, points: Array, weights: Array) -> tuple[Array, Array]:
    """Each row's posterior mean and variance of log density, from 2k points in place of all draws.

    They lie √k sds out along each axis, both ways, which matches a normal to its third moments.
    """
    centre, count = weights @ points, len(model.rows)
    steps = scaled_root(np.atleast_2d(np.cov(points.T, aweights=weights, ddof=0)), floor=0.0).T
    nodes = centre + np.sqrt(len(steps)) * np.vstack((steps, -steps))
    means, variances = np.empty(count), np.empty(count)
    for rows in blocks(count, len(nodes), 2**16):
        log_density = model.pointwise(nodes, np.arange(rows.start, rows.stop))
        means[rows] = log_density.mean(axis=0)
        log_density -= means[rows]
        variances[rows] = np.einsum("br,br->r", log_density, log_density) / len(nodes)
    return means, variances


def _smooth(ratios: Array, enough: float) -> float:
    """Smooth, in place, the worst row and all with fewer effective draws; give the largest k."""
    effective = ratios.sum(axis=1) ** 2 / np.vecdot(ratios, ratios)
    rows = np.flatnonzero((effective < enough) | (effective == effective.min()))[:, None]
    length = tail_length(ratios.shape[1])
    places = ratios[rows[:, 0]].argpartition(-length - 1, axis=1)[:, -length - 1 :]
    places = np.take_along_axis(places, ratios[rows, places].argsort(axis=1), axis=1)
    cutoff, tail = np.hsplit(ratios[rows, places], [1])
    shape, scale = (part[:, None] for part in fit_pareto(tail - cutoff))
    log_survival = np.log1p(-(np.arange(length) + 0.5) / length)
    smooth = np.minimum(cutoff + scale * np.expm1(-shape * log_survival) / shape, tail[:, -1:])
    ratios[rows, places[:, 1:]] = np.where(np.isnan(smooth), tail, smooth)
    return float(np.fmax.reduce(shape[:, 0], initial=np.nan))
