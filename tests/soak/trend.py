"""Tells growth from noise."""

import itertools
import statistics

# Buffers and caches fill during this share of a run.
WARM_UP = 1 / 3
MOST_POINTS = 200


def growth(values):
    """How much evenly spaced samples rise after the warm-up. The slope is the median of the slopes
    between all pairs of samples, so neither a spike nor a sawtooth moves it."""
    judged = values[int(len(values) * WARM_UP) :]
    points = list(enumerate(judged))[:: 1 + len(judged) // MOST_POINTS]
    slopes = [(y2 - y1) / (x2 - x1) for (x1, y1), (x2, y2) in itertools.combinations(points, 2)]
    return statistics.median(slopes) * (len(judged) - 1)


def level(values):
    return statistics.median(values[int(len(values) * WARM_UP) :])
