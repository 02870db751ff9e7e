"""Profile ends without derivatives, for one or two coordinates: trace the contour along rays."""

import numpy as np

from estimand.core.engines.optimise.profile import Ends
from estimand.core.numerics.arrays import Array, Index, Mask

_RAYS = 12
_ZOOMS = 6
_UNBOUNDED = 1e9


def trace_ends(ends: Ends, scale: Array) -> tuple[Array, Mask]:
    """The ends' points, and which are unbounded. `scale` (B, k) is a rough size of the contour."""
    count, size = scale.shape
    rays = _RAYS if size == 2 else 2
    each, fan = np.arange(count), ends.take(np.repeat(np.arange(count), rays))
    scale = np.repeat(scale, rays, axis=0)
    middle, width, radius = np.zeros(count), np.pi, np.ones(count)
    for _ in range(_ZOOMS if size == 2 else 1):
        # An even fan that includes its middle, so the best ray so far is never lost.
        angles = (middle[:, None] + width * (np.arange(rays) * 2 / rays - 1)).ravel()
        directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)[:, :size] * scale
        points, radii = _meet_level(fan, directions, np.repeat(radius, rays))
        reached = np.nan_to_num(fan.side * fan.quantity.paired(points, fan.which), nan=-np.inf)
        best: Index = each * rays + reached.reshape(count, rays).argmax(axis=1)
        middle, width, radius = angles[best], width * 2.4 / rays, np.minimum(radii[best], 1e3)
    moved = (np.abs(points - fan.optimum.point[fan.problems]) / scale)[best].max(axis=1)
    return points[best], moved >= _UNBOUNDED / 2


def _meet_level(fan: Ends, directions: Array, radius: Array) -> tuple[Array, Array]:
    """Where each ray, bent along the bounds that it meets, comes down to the level.

    The drop grows as a power of the radius, so the secant method is run on their logarithms.
    """
    centre, region = fan.optimum.point[fan.problems], fan.region.take(fan.problems)
    top, x = fan.optimum.value[fan.problems], np.log(radius)
    low, high = np.full(len(x), -np.inf), np.full(len(x), np.inf)
    last_x, last_gap = x - 1, np.full(len(x), np.nan)
    for _ in range(40):
        points = region.clip(centre + np.exp(x)[:, None] * directions)
        drop = top - fan.target.expand(points, 0, fan.problems).value
        gap = np.log(np.maximum(drop, 1e-300) / fan.drop)
        low, high = np.where(gap <= 0, x, low), np.where(gap > 0, x, high)
        settled = (np.abs(gap) < 1e-6) | (high - low < 1e-7) | (low >= np.log(_UNBOUNDED))
        if settled.all():
            break
        slope = (gap - last_gap) / (x - last_x)
        guess = x - np.clip(gap / np.where(slope > 0, slope, 1.5), -8, 8)
        guess = np.where((guess > low) & (guess < high), guess, (low + high) / 2)
        last_x, last_gap, x = x, gap, np.where(settled, x, np.minimum(guess, np.log(_UNBOUNDED)))
    return points, np.exp(x)
