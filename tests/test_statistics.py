import numpy as np
import pytest
from scipy import stats

from planjax.report import statistics


def test_the_interval_of_a_mean_is_students():
    scores = np.array([1.0, 2.5, 2.0, 4.0, 0.5])
    low, high = stats.ttest_1samp(scores, 0).confidence_interval()
    assert statistics.half_width(scores.std(ddof=1), 5) == pytest.approx((high - low) / 2)


def test_the_interquartile_mean_is_the_trimmed_mean_and_environments_weigh_the_same():
    scores = list(np.random.default_rng(0).normal(size=(4, 5)))
    expected = stats.trim_mean(np.concatenate(scores), 0.25)
    assert statistics.interquartile_mean(scores).value == pytest.approx(expected)
    scores[0] = np.tile(scores[0], 10)
    assert statistics.interquartile_mean(scores).value == pytest.approx(expected)


def test_the_probability_of_improvement_is_mann_and_whitneys():
    ours, theirs = np.random.default_rng(0).integers(4, size=(2, 3, 6)).astype(float)
    expected = np.mean(
        [stats.mannwhitneyu(a, b)[0] / 36 for a, b in zip(ours, theirs, strict=True)]
    )
    assert statistics.probability_of_improvement(ours, theirs).value == pytest.approx(expected)
    certain = statistics.probability_of_improvement(ours + 9, theirs)
    assert certain.low < certain.value == certain.high == 1


@pytest.mark.parametrize("seeds", [3, 5])
def test_intervals_cover_with_few_seeds(seeds):
    random, centres = np.random.default_rng(seeds), np.c_[[0.2, 0.5, 0.8]]
    covered = []
    for _ in range(300):
        ours, theirs = centres + random.normal(0, 0.2, (2, 3, seeds))
        mean = statistics.interquartile_mean(ours)
        chance = statistics.probability_of_improvement(ours + 0.2, theirs)
        covered.append(
            [mean.low < 0.5 < mean.high, chance.low < stats.norm.cdf(0.5**0.5) < chance.high]
        )
    assert np.mean(covered, axis=0).min() >= 0.93
