"""A chain of cells with a remote control: who goes on paying for the TV?"""

import numpy as np
import pytest
from gymnasium import spaces
from streams import build, rows

LEFT, RIGHT, REMOTE = range(3)
NOISES = {
    "discrete": lambda rng, shape: rng.integers(4, size=shape),
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "two modes": lambda rng, shape: rng.choice([-1, 1], shape) + rng.normal(0, 0.1, shape),
}


def steps(rng, noise, cells, actions, n=256):
    """The observation is the cell and four TV channels, which the remote redraws."""
    cell, action = rng.choice(cells, n), rng.choice(actions, n)
    picture, redrawn = NOISES[noise](rng, (2, n, 4))
    moved = cell + np.array([-1, 1, 0])[action]
    after = np.where((action == REMOTE)[:, None], redrawn, picture)
    return rows(np.c_[cell, picture], np.c_[moved, after], np.eye(3)[action])


def bonuses_after_training(name, noise, mask=None, **settings):
    """The mean bonus for a move among known cells, for the remote, and for a far cell."""
    bonus, rng = build(name, 5, spaces.Discrete(3), mask=mask, **settings), np.random.default_rng(0)
    for _ in range(48):
        bonus.update(steps(rng, noise, range(5), [LEFT, RIGHT, REMOTE]))
    probes = ([1, 2, 3], [LEFT, RIGHT]), ([1, 2, 3], [REMOTE]), ([12], [RIGHT])
    return [bonus.score(steps(rng, noise, *probe)).mean() for probe in probes]


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("name", "settings"), [("cdrm", {}), ("icm", {"replay_ratio": 3}), ("rnd", {})])
def test_behind_the_mask_the_tv_pays_like_a_known_cell_and_a_far_cell_pays_more(name, settings, noise):
    known, tv, far = bonuses_after_training(name, noise, True, **settings)
    assert tv < 2 * known
    assert far > 3 * max(known, tv)


@pytest.mark.parametrize("noise", NOISES)
def test_unmasked_icm_goes_on_paying_for_the_tv(noise):
    known, tv, _ = bonuses_after_training("icm", noise, replay_ratio=3)
    assert tv > 2 * known


def test_ama_discounts_the_tvs_error():
    # Four of five features change a third of the time, so a press is 3 variances, half of it unpredictable.
    irreducible = 4 / 5 * 3 / 2
    assert bonuses_after_training("ama", "gaussian", replay_ratio=3)[1] < 0.15 * irreducible


@pytest.mark.parametrize("name", ["lpm", "information_gain"])
def test_progress_and_information_are_lower_at_the_tv_than_where_learning_goes_on(name):
    known, tv, _ = bonuses_after_training(name, "gaussian", replay_ratio=3)
    assert abs(tv) < known
