import numpy as np
import pytest

from curiogym.curiosity.core.mixer import BonusNormalizer, TaskScale


def weight_after(*episodes):
    scale = TaskScale()
    for rewards in episodes:
        scale.update(np.array(rewards))
        scale.end_episodes(np.array([sum(rewards)]))
    return scale.weight


def test_the_normalizer_gives_z_scores_before_it_starts_to_forget():
    bonus, normalizer = np.random.default_rng(0).uniform(5, 6, 800), BonusNormalizer()
    for batch in np.split(bonus, 50):
        normalizer(batch, learn=True)
    np.testing.assert_allclose(normalizer(bonus), (bonus - bonus.mean()) / bonus.std())


def test_the_normalizer_follows_a_bonus_that_shrinks():
    rng, normalizer = np.random.default_rng(0), BonusNormalizer()
    for size in [1.0] * 100 + [0.1] * 2000:
        normalizer(size * rng.random(16), learn=True)
    scores = normalizer(0.1 * rng.random(5000))
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=0.07)


@pytest.mark.parametrize("unit", [0.01, 1, 100])
def test_the_weight_matches_a_task_that_teaches_nothing_and_steps_back_once_it_does(unit):
    worst, better = [-unit] * 200, [-unit] * 150
    assert weight_after(*[worst] * 10) == pytest.approx(unit)
    assert weight_after(worst, *[better] * 100) == pytest.approx(0.002 * unit)


def test_a_rare_reward_outweighs_the_bonus():
    nothing, goal = [0.0] * 200, [0.0] * 199 + [7.0]
    assert weight_after(*[nothing] * 500) == 0.01
    assert weight_after(*[nothing] * 20, goal) == pytest.approx(0.07, rel=0.05)
