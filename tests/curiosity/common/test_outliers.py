import numpy as np
import pytest
from streams import build, rows

from curiogym.curiosity.common.outliers import glitches


def path(values):
    return rows(values[:-1], values[1:])


def test_a_wild_reading_marks_the_transitions_into_it_and_out_of_it():
    values = np.random.default_rng(0).normal(5, 1, 257)
    values[[40, 200]] = 1e4, -300
    assert np.flatnonzero(glitches(path(values))).tolist() == [39, 40, 199, 200]
    assert not glitches(path(values), np.array([False])).any()


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(size=257),
        lambda rng: rng.lognormal(size=257),
        lambda rng: rng.random(257) < 0.01,
        lambda rng: rng.normal(0, 1e-6, 257) + (np.arange(257) > 245),
        lambda rng: np.zeros(257),
    ],
    ids=["normal", "skewed", "rare flag", "a jump that lasts", "constant"],
)
def test_tails_rare_events_and_new_states_are_no_glitches(draw):
    assert not any(glitches(path(draw(np.random.default_rng(seed)))).any() for seed in range(20))


@pytest.mark.parametrize("name", ["rnd", "re3", "ama"])
def test_a_glitch_does_not_set_a_baselines_units(name):
    values, bonus = np.random.default_rng(0).normal(size=257), build(name, size=1)
    values[40] = 1e4
    bonus.update(path(values))
    assert bonus.observations.variance == pytest.approx(1, abs=0.2)
