"""The soak's judge of trends."""

import random

import pytest
from soak.trend import growth

SAMPLES = range(360)


@pytest.mark.parametrize(
    "shape",
    [
        lambda at: min(at, 100) * 50,
        lambda at: at % 7 * 300,
        lambda at: 50_000 * (at in (300, 358, 359)),
    ],
    ids=["warm-up", "sawtooth", "spikes"],
)
def test_a_leak_is_told_from_what_only_looks_like_one(shape):
    chance = random.Random(1)
    flat = [shape(at) + chance.randrange(200) for at in SAMPLES]
    leaking = [value + 10 * at for at, value in enumerate(flat)]
    assert abs(growth(flat)) < 150
    assert growth(leaking) == pytest.approx(2400, abs=150)


def test_a_leak_that_comes_in_rare_steps_is_seen():
    assert growth([at // 40 for at in SAMPLES]) > 4
