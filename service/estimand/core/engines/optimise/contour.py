"""Profile ends without derivatives, for one or two coordinates: trace the contour along rays."""

import numpy as np

from estimand.core import work
from estimand.core.engines.optimise.derivative_free import maximise_pinned
from estimand.core.engines.optimise.profile import Profiles
from estimand.core.numerics.arrays import Array, Index, Mask

# Each fan spans 2.4 gaps of the last, so six fans of twelve rays fix an angle to 1e-4.
_RAYS, _FANS, _GAPS_KEPT = 12, 6, 2.4
# A ray that is still within the cut at this many times the contour's rough size never leaves.
_UNBOUNDED = 1e9
# The next fan starts no further out than this, since most of its rays may be bounded.
_FURTHEST_START = 1e3
# A change of log likelihood, over a thousand times that size, that is only rounding.
_LEVEL = 1e-6
# The secant method settles in a few; this only bounds a search that has no root.
_SECANT_STEPS = 40
# ℓ̂ − ℓ grows as the radius at a corner, and as its square elsewhere.
_TYPICAL_POWER = 1.5


def trace_ends(profiles: Profiles, cuts: Array, scale: Array) -> tuple[Array, Mask]:
    """The ends' points, and which are unbounded. `scale` (B, k) is a rough size of the contour."""
    count, size = scale.shape
    rays, fans = (_RAYS, _FANS) if size == 2 else (2, 1)
    owners = np.arange(count).repeat(rays)
    shelved = _has_shelf(profiles, cuts, scale)
    fan, cuts, scale = profiles.take(owners), cuts[owners], scale[owners]
    middle, width, radius = np.zeros(count), np.pi, np.ones(count)
    for _ in range(fans):
        # An even fan that includes its middle, so the best ray so far is never lost.
        angles = (middle[:, None] + width * (np.arange(rays) * 2 / rays - 1)).ravel()
        directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)[:, :size] * scale
        points, radii = _meet_cut(fan, cuts, directions, radius[owners])
        reached = np.nan_to_num(fan.outward(points).value, nan=-np.inf)
        best: Index = np.arange(count) * rays + reached.reshape(count, rays).argmax(axis=1)
        middle, width = angles[best], width * _GAPS_KEPT / rays
        radius = np.minimum(radii[best], _FURTHEST_START)
    moved = (np.abs(points - fan.tops) / scale)[best].max(axis=1)
    return points[best], (moved >= _UNBOUNDED / 2) | shelved


def _has_shelf(profiles: Profiles, cuts: Array, scale: Array) -> Mask:
    """Whether the quantity grows for ever along an axis on which the function levels off.

    A truncated Laplace does so beyond its window. Rays miss such a shelf unless it is within the
    cut at the very value that the other coordinate has at the top.
    """
    count, size = scale.shape
    owners, ways = np.arange(count).repeat(2 * size), np.vstack([np.eye(size), -np.eye(size)])
    fan, steps = profiles.take(owners), _FURTHEST_START * np.tile(ways, (count, 1)) * scale[owners]
    far, further = (fan.region.take(fan.problems).clip(fan.tops + n * steps) for n in (1, 2))
    level = np.abs(fan.drop(further) - fan.drop(far)) < _LEVEL
    gains = fan.outward(further).value - fan.outward(far).value
    grows = gains > 0.5 * np.abs(fan.outward(far).value - fan.outward(fan.tops).value)
    found = np.zeros(count, dtype=bool)
    if (tried := np.flatnonzero(level & grows)).size:
        some = fan.take(tried)
        top = maximise_pinned(
            some.target, far[tried], some.region, steps[tried] != 0, some.problems
        )
        found[owners[tried][some.drop(top.point) < cuts[owners[tried]] ** 2 / 2]] = True
    return found


def _meet_cut(fan: Profiles, cuts: Array, directions: Array, radius: Array) -> tuple[Array, Array]:
    """Where each ray, turned along the bounds that it meets, comes to the cut.

    ℓ̂ − ℓ grows as a power of the radius, so the secant method is run on their logarithms.
    """
    points, radii, live = fan.tops, radius.copy(), np.arange(len(radius))
    x, (low, high) = np.log(radius), np.full((2, len(radius)), np.inf) * [[-1], [1]]
    last_x, last_excess = x - 1, np.full(len(x), np.nan)
    for _ in range(_SECANT_STEPS):
        work.ROOT_STEP.charge(len(x))
        rays, before = fan.take(live), points[live]
        radii[live] = np.exp(x)
        straight = rays.tops + radii[live, None] * directions[live]
        points[live] = moved = rays.region.take(rays.problems).clip(straight)
        excess = np.log(np.maximum(rays.drop(moved), 1e-300) / (cuts[live] ** 2 / 2))
        # Bounds hold a ray that has gone further out and not moved.
        is_held = (excess <= 0) & (x > last_x) & (moved == before).all(axis=1)
        low, high = np.where(excess <= 0, x, low), np.where(excess > 0, x, high)
        settled = (np.abs(excess) < 1e-6) | (high - low < 1e-7) | (low >= np.log(_UNBOUNDED))
        if not (kept := np.flatnonzero(~(settled | is_held))).size:
            break
        power = (excess - last_excess) / (x - last_x)
        guess = x - np.clip(excess / np.where(power > 0, power, _TYPICAL_POWER), -8, 8)
        guess = np.where((guess > low) & (guess < high), guess, (low + high) / 2)
        live, low, high, last_x, last_excess = (a[kept] for a in (live, low, high, x, excess))
        x = np.minimum(guess[kept], np.log(_UNBOUNDED))
    return points, radii
