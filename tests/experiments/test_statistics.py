import numpy as np
import pytest

from a3c.experiments.analysis import statistics


def scores(*values):
    return np.array(values, float)


@pytest.mark.parametrize(
    ("values", "expected"),
    [((7,), 7), ((1, 2, 9), 4), ((100, 1, 2, 3, 7), 4), ((1, 2, 3, 4, 5, 6, 70, 80), 4.5)],
)
def test_the_interquartile_mean_drops_a_quarter_at_each_end(values, expected):
    assert statistics.iqm(scores(*values)) == expected


def test_the_interval_of_a_mean_is_that_of_the_binomial():
    """Of ten fair coins, at most one is heads in 1.1% of throws, and at most two in 5.5%."""
    assert statistics.interval(np.mean, scores(*[0, 1] * 5)) == (0.2, 0.8)


def test_one_seed_has_no_interval():
    assert statistics.interval(statistics.iqm, scores(3)) is None
    assert statistics.interval(statistics.chance_to_beat, scores(3), scores(1, 2)) is None


def test_a_missed_target_counts_as_never():
    assert statistics.iqm(scores(1, 2, 3, np.inf)) == 2.5
    low, high = statistics.interval(statistics.iqm, scores(1, 1, 1, np.inf))
    assert (low, np.isfinite(high)) == (1, False)


def test_the_chance_counts_pairs_and_half_of_each_tie():
    assert statistics.chance_to_beat(scores(1, 3, 5), scores(1, 4)) == 3.5 / 6
    table = statistics.chance_table([scores(1, 3, 5), scores(1, 4)])
    assert table.tolist() == [[0.5, 3.5 / 6], [2.5 / 6, 0.5]]
    # Against a constant, the chance is the share of high scores: the coins again.
    assert statistics.interval(statistics.chance_to_beat, scores(*[0, 2] * 5), scores(1, 1)) == (
        0.2,
        0.8,
    )


@pytest.mark.parametrize(
    ("first", "second", "differ"),
    [
        ((4, 5, 6), (1, 2, 3), False),  # p = 2 / 20
        ((5, 6, 7, 8), (1, 2, 3, 4), True),  # 2 / 70
        ((4, 6, 7, 8), (1, 2, 3, 5), False),  # 4 / 70
        ((4, 7, 8, 9, 10), (1, 2, 3, 5, 6), True),  # 8 / 252
        ((1,) * 9, (1,) * 9, False),
    ],
)
def test_a_difference_needs_enough_seeds(first, second, differ):
    assert statistics.differ(scores(*first), scores(*second)) is differ
