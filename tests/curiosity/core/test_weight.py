import numpy as np
import pytest

from curiogym.curiosity.core.weight import TaskScale

STEPS = 6400
RNG = np.random.default_rng(0)
CHOICES, FORCES = np.eye(4, dtype=np.float32)[RNG.integers(4, size=STEPS)], RNG.uniform(-1, 1, (STEPS, 2))
NOISE, TIME = RNG.normal(size=STEPS), np.arange(STEPS)
LAST, NEVER = TIME == STEPS - 1, TIME < 0


def after(rewards, actions=CHOICES, terminated=NEVER):
    scale, rewards = TaskScale(1), rewards + np.zeros(STEPS)
    for rows in np.split(TIME, STEPS // 64):
        scale.update(rewards[rows], np.float32(actions[rows]), terminated[rows], np.zeros(64, int))
    return scale


NOTHING_FOUND = {
    "nothing": (0, CHOICES),
    "a constant cost": (-1, CHOICES),
    "a constant pay": (1, CHOICES),
    "one action's cost": (-1e-4 * CHOICES[:, 1], CHOICES),
    "all but one action's cost": (-1e-4 * (1 - CHOICES[:, 0]), CHOICES),
    "a squared force": (-0.1 * np.square(FORCES).sum(1), FORCES),
    "a force's length": (-0.1 * np.linalg.norm(FORCES, axis=1), FORCES),
    "noise": (1e-6 * NOISE, CHOICES),
    "noise on a cost": (1e-6 * NOISE - 1, CHOICES),
    "a rare penalty": (-1.0 * (TIME % 700 == 100), CHOICES),
}


@pytest.mark.parametrize("name", NOTHING_FOUND)
def test_costs_noise_and_penalties_are_no_gain_and_hide_none(name):
    rewards, actions = NOTHING_FOUND[name]
    before, found = after(rewards, actions), after(rewards + 5 * LAST, actions)
    assert before.gains == 0
    assert before.weight >= 0.01
    assert (found.gains, found.peak) == pytest.approx((1, 5), rel=1e-3)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_a_first_goal_sets_the_weight_in_its_own_unit(unit):
    """Its root mean square is 1 / 80, and one gain halves that."""
    assert after(unit * LAST).weight == pytest.approx(unit / 160)


def test_the_bonus_outweighs_an_action_cost_of_any_size():
    """A cost on a quarter of the steps has a standard deviation of sqrt(3) / 4."""
    assert after(-7.0 * CHOICES[:, 1]).weight == pytest.approx(10 * 7 * 3**0.5 / 4, rel=0.05)


def test_ending_a_costly_episode_is_a_gain():
    assert after(-2, terminated=LAST).peak == pytest.approx(200)


@pytest.mark.parametrize(
    ("rewards", "terminated"), [(1, TIME % 20 == 19), (np.sin(TIME / 30) - 2, NEVER), (CHOICES[:, 0], NEVER)]
)
def test_the_bonus_gives_way_to_a_task_that_pays_often(rewards, terminated):
    assert after(rewards, terminated=terminated).weight < 0.01 * np.abs(rewards).max()
