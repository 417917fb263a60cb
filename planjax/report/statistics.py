"""Estimates with 95% intervals. The seed is always the unit that is sampled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

_UPPER = 0.975
_RESAMPLES = 2000


class Estimate(NamedTuple):
    value: float
    low: float  # NaN if there are too few seeds to say
    high: float


def half_width(deviation: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Of Student's t interval for a mean. A bootstrap of five seeds would cover only 83%."""
    return special.stdtrit(seeds - 1, _UPPER) * deviation / np.sqrt(np.maximum(seeds, 1))


def _interquartile_mean(scores: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of the middle half, along the last axis, with environments weighing the same."""
    pooled = np.concatenate(scores, axis=-1)
    weights = np.concatenate([np.full(s.shape[-1], 1 / s.shape[-1]) for s in scores]) / len(scores)
    order = pooled.argsort(axis=-1)
    edges = np.cumsum(weights[order], axis=-1)
    inside = edges.clip(0.25, 0.75) - (edges - weights[order]).clip(0.25, 0.75)
    return 2 * (np.take_along_axis(pooled, order, axis=-1) * inside).sum(-1)


def interquartile_mean(scores: Sequence[np.ndarray]) -> Estimate:
    """From each environment's normalised scores.

    The standard error comes from resampling seeds within environments. It is widened for the
    bootstrap's bias and by Student's t, both at the smallest number of seeds.
    """
    value, seeds = float(_interquartile_mean(scores)), min(map(len, scores))
    if seeds < 2:
        return Estimate(value, np.nan, np.nan)
    random = np.random.default_rng(0)
    resampled = _interquartile_mean([random.choice(s, (_RESAMPLES, len(s))) for s in scores])
    width = special.stdtrit(seeds - 1, _UPPER) * resampled.std() * np.sqrt(seeds / (seeds - 1))
    return Estimate(value, value - width, value + width)


def probability_of_improvement(
    ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]
) -> Estimate:
    """The chance that a seed of ours beats one of theirs in a random environment; ties count half.

    The interval inverts a test with Hanley and McNeil's variance, as Newcombe does for one such
    probability. Unlike a bootstrap, it does not collapse when every comparison goes one way.
    """
    pairs = list(zip(ours, theirs, strict=True))
    value = float(np.mean([(np.sign(a[:, None] - b) + 1).mean() / 2 for a, b in pairs]))
    m, n = np.array([(len(a), len(b)) for a, b in pairs]).T

    def excess(p: float) -> float:
        spread = 1 + ((m + n) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))
        variance = (p * (1 - p) * spread / (m * n)).mean() / len(pairs)
        return abs(value - p) - special.ndtri(_UPPER) * np.sqrt(variance)

    inside = np.clip(value, 1e-9, 1 - 1e-9)
    low, high = (
        end if value == end else optimize.brentq(excess, end, inside) for end in (0.0, 1.0)
    )
    return Estimate(value, low, high)
