"""A chain of cells, with a remote control or with static: who goes on paying for the TV?"""

from itertools import pairwise

import numpy as np
import pytest
from gymnasium import spaces
from streams import build, pay, rows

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


def test_ride_pays_the_remote_more_than_any_move():
    known, tv, far = bonuses_after_training("ride", "gaussian")
    assert tv > 2 * max(known, far)


@pytest.mark.parametrize("name", ["disagreement", "rnd", "noveld", "re3"])
def test_without_a_forward_error_a_press_pays_like_a_move_and_a_far_cell_more(name):
    known, tv, far = bonuses_after_training(name, "gaussian")
    assert tv < 1.2 * known < far / 1.5


def test_ama_leaves_the_tv_for_a_far_cell():
    # Four of five features change a third of the time, so a press is 3 variances, half of it unpredictable.
    irreducible = 4 / 5 * 3 / 2
    _, tv, far = bonuses_after_training("ama", "gaussian")
    assert tv < 0.1 * irreducible
    assert tv < far


def test_information_gain_leaves_the_tv_for_a_far_cell():
    known, tv, far = bonuses_after_training("information_gain", "gaussian")
    assert tv < 2 * known < far


def test_lpm_leaves_the_tv_and_only_without_its_prior_shuns_a_far_cell():
    known, tv, far = bonuses_after_training("lpm", "gaussian")
    assert tv < known
    assert tv < far
    known, tv, far = bonuses_after_training("lpm", "gaussian", prior_weight=0)
    assert far < min(known, tv)


def in_static(rng, cells, next_cells, pictures=None):
    """Eight cells, one-hot, beside four channels that every step redraws. Also returns the last picture."""
    before, after = rng.normal(size=(2, len(cells), 4))
    obs, next_obs = (
        np.c_[np.eye(8)[cells], before if pictures is None else pictures],
        np.c_[np.eye(8)[next_cells], after],
    )
    return rows(obs, next_obs, np.eye(2)[1 * (np.asarray(next_cells) == (np.add(cells, 1)) % 8)]), after


def revisit_over_first_visit(bonus, rng):
    """What walking back along a ring pays, as a share of the walk out."""
    memory, path, pictures, paid = bonus.episodic(32), [0, 1, 2, 3, 4, 3, 2, 1, 0], None, []
    for cell, reached in pairwise(path):
        batch, pictures = in_static(rng, [cell] * 32, [reached] * 32, pictures)
        paid.append(pay(bonus, memory, batch).mean())
    return sum(paid[4:]) / sum(paid[:4])


@pytest.mark.parametrize("name", ["e3b", "pseudo_counts", "deir", "etd"])
def test_a_learned_embedding_comes_to_know_a_cell_again_through_static(name):
    settings = {"hidden": 32, "latent": 8, "batch_size": 64, "replay_ratio": 4, "learning_rate": 0.01}
    bonus, rng = (
        build(name, 12, **settings | ({"discount": 0.5} if name == "etd" else {})),
        np.random.default_rng(0),
    )
    untrained, cells, pictures = revisit_over_first_visit(bonus, rng), rng.integers(8, size=128), None
    for _ in range(40):
        reached = (cells + rng.integers(-1, 2, len(cells))) % 8
        batch, pictures = in_static(rng, cells, reached, pictures)
        bonus.update(batch)
        cells = reached
    assert revisit_over_first_visit(bonus, rng) < 2 / 3 * untrained
