"""Each formula, against values worked out by hand or by a plain reference."""

import copy
import math
from itertools import pairwise

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from streams import build, pay, rows, walk

from curiogym.curiosity.bonuses.baselines.etd import quasimetric
from curiogym.curiosity.common.moments import Moments
from curiogym.curiosity.common.networks import Network
from curiogym.curiosity.estimators import ESTIMATORS


def make_affine(network, matrix=0.0, offset=0.0):
    """Sets `network` to x @ matrix + offset, by relu(x) - relu(-x) = x."""
    (first, first_bias), (second, second_bias) = network.layers
    n = first.shape[-2]
    matrix = torch.tensor(matrix).float().expand(*second.shape[:-2], n, second.shape[-1])
    with torch.no_grad():
        for weights in network.parameters():
            weights.zero_()
        first[..., : 2 * n] = torch.cat((torch.eye(n), -torch.eye(n)), 1)
        second[..., : 2 * n, :] = torch.cat((matrix, -matrix), -2)
        second_bias += torch.tensor(offset).float()
    assert not first_bias.any()


def episode(bonus, states):
    memory = bonus.episodic(1)
    return [pay(bonus, memory, rows([a], [b]))[0] for a, b in pairwise(states)]


def transparent(name, size=2, **settings):
    """A bonus whose embedding is the observation. Until it is updated, standardising changes nothing."""
    bonus = build(name, size, latent=size, **settings)
    make_affine(bonus.encoder, np.eye(size))
    return bonus


@pytest.mark.parametrize("members", [None, 3])
def test_a_network_answers_as_it_learns(members):
    rng = np.random.default_rng(0)
    network, x = Network((4, 8, 8, 2), rng, members), rng.normal(size=(5, 4)).astype(np.float32)
    before = network.infer(x)
    network = copy.deepcopy(network)  # a copy's arrays are no longer views of its weights
    network(x).sum().backward()
    torch.optim.SGD(network.parameters(), 0.1).step()
    assert_allclose(network.infer(x), network(x).detach(), atol=1e-5)
    assert not np.allclose(network.infer(x), before)


def test_moments_equal_those_of_the_whole_stream():
    data, moments = np.random.default_rng(0).normal([1e4, 0, 7], [1, 1e-3, 0], (100, 3)), Moments(3)
    for part in np.split(data, [1, 8, 60]):
        moments.update(part)
    assert_allclose([moments.mean, moments.variance], [data.mean(0), data.var(0)], atol=1e-9)
    assert_allclose(moments.standardize(data)[:, :2], ((data - data.mean(0))[:, :2] / data.std(0)[:2]), 1e-4)
    assert moments.standardize(np.array([[-1e30, 1.0, 7.0]])).tolist() == [[-5, 5, 0]]


def test_rnd():
    bonus = build("rnd", latent=2)
    make_affine(bonus.target, np.eye(2))
    make_affine(bonus.predictor, offset=[1, 0])
    batch = rows([[0, 0]] * 2, [[3, 4], [1, 0]])
    assert_allclose(bonus.score(batch), [(2**2 + 4**2) / 2, 0])
    assert bonus.losses(batch)["distillation_loss"].item() == 5


def test_rnd_trains_the_predictor_alone():
    bonus, batch = build("rnd"), walk(np.random.default_rng(0), 8)
    target, predictor = bonus.target.infer(batch.obs), bonus.predictor.infer(batch.obs)
    bonus.update(batch)
    assert_allclose(bonus.target.infer(batch.obs), target)
    assert not np.allclose(bonus.predictor.infer(batch.obs), predictor)


def test_noveld():
    bonus = build("noveld", latent=2)
    make_affine(bonus.target, np.eye(2))
    make_affine(bonus.predictor)  # so novelty is the state's norm
    states = [[2, 0], [3, 4], [0, 1], [3, 4], [2, 0], [0, 4]]
    assert_allclose(episode(bonus, states), [5 - 1, 0, 0, 0, 4 - 1])  # too small, a revisit, the start


def test_icm():
    bonus = transparent("icm")
    make_affine(bonus.model, [[1, 0], [0, 1], [1, 0], [0, 2]])  # actions move by (1, 0) and by (0, 2)
    batch = rows([[1, 1], [1, 1]], [[2, 1], [4, 4]])
    assert_allclose(bonus.score(batch), [0, (3**2 + 1**2) / 2])
    assert bonus.losses(batch)["forward_loss"].item() == 0.25 * 2.5


@pytest.mark.parametrize("shape", [(1,), (8,), (2, 3)])
@pytest.mark.parametrize("n", [7, 8])
def test_the_inverse_loss_is_a_mean(shape, n):
    bonus = build("icm", actions=spaces.Box(-2, 2, shape), latent=2)
    make_affine(bonus.inverse, offset=1.0)
    action = np.random.default_rng(0).uniform(-2, 2, (n, math.prod(shape)))
    loss = bonus.losses(rows(np.zeros((n, 2)), np.ones((n, 2)), action))["inverse_loss"]
    assert loss.item() == pytest.approx(np.mean((action - 1) ** 2))


@pytest.mark.parametrize(
    ("actions", "action", "expected"),
    [  # the outputs are the logs of 1, 2, 3, ...
        (spaces.Discrete(3), [0, 1, 0], math.log(6 / 2)),
        (spaces.MultiDiscrete([2, 3]), [1, 0, 0, 0, 1], (math.log(3 / 1) + math.log(12 / 5)) / 2),
        (spaces.MultiBinary(3), [1, 1, 0], (math.log(2 / 1) + math.log(3 / 2) + math.log(4 / 1)) / 3),
        (spaces.Tuple([spaces.Box(-2, 2), spaces.Discrete(2)]), [2, 0, 1], (2**2 + math.log(5 / 3)) / 2),
    ],
)
def test_the_inverse_loss_is_cross_entropy_for_each_discrete_entry(actions, action, expected):
    bonus = build("icm", actions=actions, latent=2)
    make_affine(bonus.inverse, offset=np.log(np.arange(len(action)) + 1))
    loss = bonus.losses(rows([[0, 0]] * 2, [[1, 1]] * 2, [action] * 2))["inverse_loss"]
    assert loss.item() == pytest.approx(expected)


def test_ride():
    bonus = transparent("ride")
    memory, step = bonus.episodic(1), rows([[0, 0]], [[3, 4]])
    assert_allclose([pay(bonus, memory, step)[0] for _ in range(4)], 5 / np.sqrt([1, 2, 3, 4]))
    memory.clear(np.array([0]))
    assert pay(bonus, memory, step) == 5


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_counted_cells_follow_each_features_spread_and_hold_still_within_an_episode(unit):
    bonus = build("ride", resolution=0.1)
    bonus.update(rows([[0, 0]] * 2, [[-unit, -1], [unit, 1]]))
    memory, counts = bonus.episodic(1), []
    for x, y in [(1, 2), (1.01, 2), (1.2, 2), (2, 1), (1, 2)]:
        counts.append(memory.visit(rows([[0, 0]], [[x * unit, y]]))[0] ** -2)
        bonus.update(rows([[0, 0]], [[50 * unit, 50]]))
    assert_allclose(counts, [1, 2, 1, 1, 3])


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_the_first_episode_counts_in_standard_deviations_once_there_are_any(unit):
    bonus = build("ride", 1)
    memory = bonus.episodic(1)
    memory.visit(rows([0], [9 * unit]))
    bonus.update(rows([0, 0], [-unit, unit]))
    counts = [memory.visit(rows([0], [x * unit]))[0] ** -2 for x in (1, 1.01, 2)]
    assert_allclose(counts, [1, 2, 1])


@pytest.mark.parametrize(("name", "part"), [("rnd", "target"), ("rnd", "predictor"), ("e3b", "encoder")])
@pytest.mark.parametrize("size", [16, 400])
def test_random_features_bend_along_a_line_that_leads_away_from_the_mean(name, part, size):
    # Where they do not, far states are mere multiples of near ones.
    network = getattr(build(name, size), part)
    (weight, bias), direction = network.layers[0], np.ones(size)
    kinks = -bias.detach().numpy() / (direction @ weight.detach().numpy())
    assert np.mean(abs(kinks) > 1) > 0.35


def test_e3b():
    states = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    expected = [
        states[t] @ np.linalg.solve(0.1 * np.eye(3) + states[:t].T @ states[:t], states[t])
        for t in range(1, 20)
    ]
    assert_allclose(episode(transparent("e3b", 3), states), expected, rtol=1e-4)


def test_pseudo_counts():
    # The squared distances to the two nearest are (4), then (0, 4), then (1, 1).
    def kernel(distance, mean):
        return 1e-4 / (max(distance / mean - 0.008, 0) + 1e-4)

    counts = [kernel(4, 4), 1 + kernel(4, 8 / 3), 2 * kernel(1, 10 / 5)]
    paid = episode(transparent("pseudo_counts", 1, k=2), [[0], [2], [0], [1]])
    assert_allclose(paid, 1 / (np.sqrt(counts) + 0.001), rtol=1e-5)


def test_ngu():
    bonus = transparent("ngu", 1, k=2)
    make_affine(bonus.target, 1.0)
    make_affine(bonus.predictor)  # so the error is the state's square
    bonus.errors.update(np.array([[0.0], [4.0]]))  # mean 2, deviation 2
    states = [[0], [1], [2], [3], [4]]
    episodic = episode(transparent("pseudo_counts", 1, k=2), states)
    assert_allclose(episode(bonus, states), np.multiply([1, 2, 4.5, 5], episodic))


def halving_deir():
    """Its embedding x is ten times the observation, and its GRU gives h' = (h + tanh x) / 2."""
    bonus = build("deir", 1, latent=1)
    make_affine(bonus.encoder, 10.0)
    with torch.no_grad():
        for weights in bonus.gru.parameters():
            weights.zero_()
        bonus.gru.weight_ih[2] = 1
    return bonus


def test_deir():
    # tanh is +-1 at these states, so h is 0 before the first, and then 1/2, 3/4, -1/8 and 7/16.
    paid = episode(halving_deir(), [[1], [1.2], [-1], [1.1], [1.2]])
    least = [2**2 / (1 / 2), 20**2 / (3 / 4), min(1 / (1 / 8), 1 / (5 / 8)), 0]
    assert_allclose(paid, least, rtol=1e-4)


def test_deir_weighs_true_and_fake_alike_and_drops_a_fake_that_is_true():
    bonus = halving_deir()
    make_affine(bonus.discriminator, [[0], [4], [0], [0]])  # the logit is 4 h'
    batch, fakes = rows([1, 1], [1, 1]), rows([0, 0], [-1, 1])
    loss = bonus.losses(batch, fakes, np.float32([[0], [-1]]))["discriminator_loss"]
    # h is 1/2 and 0. The true h' are 3/4 and 1/2, and the first fake's is -1/4.
    assert loss.item() == pytest.approx((np.log1p(np.exp([-3, -2])).mean() + np.log1p(np.exp(-1))) / 2)


def test_deir_stores_each_episodes_states_and_takes_fakes_from_above_the_mean_bonus():
    bonus = halving_deir()
    bonus.remember(rows([4, -4, 5, -3], [5, -4, 4, -4], env=[0, 1, 0, 1]))  # env 1 resets
    bonus.remember(rows([4], [-4], env=[0]))
    assert_allclose(bonus.states[:5, 0], [0, 0, 1 / 2, 0, 3 / 4], atol=1e-3)
    assert bonus.novel[:5].tolist() == [True, False, False, True, True]  # 200, 0, 0, 200, 7314


def test_etd():
    bonus = transparent("etd", 4)
    make_affine(bonus.head, np.eye(4))
    states = [[2, 1, 0, 0], [0, 0, 3, 4], [5, 5, 3, 3], [2, 1, 0, 0], [1, -2, 0, 0]]
    assert_allclose(episode(bonus, states), [2 + 5, 0 + 1, 0, 3 + 0], atol=1e-6)


def test_etds_distance_and_its_gradient_equal_the_plain_formula():
    x, y = (
        torch.tensor(np.random.default_rng(n).normal(size=(n, 7))).float().requires_grad_() for n in (5, 6)
    )
    difference = x[:, None] - y
    plain, fast = difference[..., :3].relu().amax(2) + difference[..., 3:].norm(dim=2), quasimetric(x, y)
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), (x, y)) for each in (fast, plain)))


def test_etds_loss():
    bonus = transparent("etd")
    make_affine(bonus.head, np.eye(2))
    make_affine(bonus.potential, [[0], [1]])
    loss = bonus.losses(rows([[1, 0], [0, 2]], [[0, 1], [0, 4]]))["contrastive_loss"]
    # The distances are [[2, 5], [1, 2]] and the potentials [1, 4], so the logits are [[-1, -1], [0, 2]].
    assert loss.item() == pytest.approx(np.log1p(np.exp([0, -2, 1, -3])).mean())


def test_etd_pairs_a_state_with_a_geometrically_later_one_of_its_episode():
    bonus = build("etd", 1, memory=8, discount=0.5)
    for obs in [7, 20], [0, 21], [1, 22], [2, 30], [10, 31]:  # the first step leaves the window
        bonus.remember(rows(obs, np.add(obs, 1)))
    pairs = bonus.sample_pairs(40_000)
    assert (pairs.obs // 10 == pairs.next_obs // 10).all()
    assert (pairs.next_obs > pairs.obs).all()
    reached = pairs.next_obs[pairs.obs == 0].astype(int)
    assert_allclose(np.bincount(reached) / len(reached), [0, 4 / 7, 2 / 7, 1 / 7], atol=0.025)


def test_re3_uses_the_last_points_before_and_after_its_ring_wraps():
    bonus, rng = transparent("re3", k=5, memory=8), np.random.default_rng(0)
    states = rng.normal([0, 100], [1, 20], (20, 2)).astype(np.float32)
    assert bonus.score(rows(states[:1], states[:1])) == 0
    for t in range(1, 20):
        bonus.update(rows(states[:1], states[t - 1 : t]))
        if t > 1:
            seen = states[: bonus.scale.count]
            assert len(seen) >= 0.75 * t
            points = ((states - seen.mean(0)) / seen.std(0)).clip(-5, 5)
            distances = np.sort(cdist(points[t : t + 1], points[max(0, t - 8) : t])[0])
            score = bonus.score(rows(states[:1], states[t : t + 1]))
            assert_allclose(score, np.log(1 + distances[:5][-1]), rtol=1e-4)


def test_disagreement():
    bonus = transparent("disagreement", members=3)
    make_affine(bonus.ensemble, offset=[[[0, 1]], [[3, 1]], [[6, 1]]])
    assert_allclose(bonus.score(rows([[1, 2]], [[0, 0]])), (18 / 3 + 0) / 2)


def raw_variance(variance):
    return 8 * math.atanh(math.log(variance) / 8)


def test_information_gain():
    bonus = build("information_gain", members=2)
    members = [[[0, 1, raw_variance(1), 0]], [[4, 1, raw_variance(3), 0]]]
    make_affine(bonus.ensemble, offset=members)
    assert_allclose(bonus.score(rows([[1, 2]], [[0, 0]])), (math.log(1 + 4 / 2) + 0) / 2, rtol=1e-5)


@pytest.mark.parametrize(
    ("settings", "reward", "penalty"),
    [({}, (7 - 3) / 2, 1), ({"clip": True, "penalty": 0.1}, (7 + 0) / 2, 0.1)],
)
def test_ama(settings, reward, penalty):
    bonus = build("ama", **settings)
    make_affine(bonus.model, offset=[1, 0, raw_variance(2), raw_variance(4)])
    batch = rows([[1, 1]], [[5, 2]])  # squared errors 9 and 1
    assert_allclose(bonus.score(batch), reward, rtol=1e-5)
    loss = (9 / 2 + 1 / 4) / 2 + penalty * math.log(2 * 4) / 2
    assert bonus.losses(batch)["forward_loss"].item() == pytest.approx(loss, rel=1e-5)


def test_lpm_is_silent_until_its_queue_is_full_and_queues_errors_from_before_learning():
    bonus, batch = build("lpm", memory=4), rows([[0, 0]] * 2, [[1, 1], [-1, -1]])  # already standardised
    make_affine(bonus.model, offset=[3, 3])
    bonus.update(batch)
    assert_allclose(bonus.queue[:2, 0], np.log([4, 16]))
    assert not bonus.score(batch).any()
    bonus.update(batch)
    make_affine(bonus.model, offset=[0, 2])
    make_affine(bonus.error_model, offset=2.0)
    assert_allclose(bonus.score(batch), 2 - np.log([1, 5]), rtol=1e-5)


def test_lpms_prior_pulls_g_to_zero_at_mirrored_observations():
    bonus = build("lpm", 1)
    bonus.remember(batch := rows([1, 2], [1, 2]))
    make_affine(bonus.error_model, [[1], [1], [0]])  # the observation, and 1 more for the first action
    assert bonus.losses(batch)["prior_loss"].item() == 0.5 * ((0 + 1) ** 2 + 3**2) / 2


def test_the_estimator_bonus_is_the_estimators_own_answer():
    rng = np.random.default_rng(0)
    seen, new = walk(rng, 64), walk(rng, 8)
    bonus = build("estimator", estimator="knn", neighbours=3)
    assert (bonus.score(new) == 1).all()
    bonus.update(seen)
    reference = ESTIMATORS["knn"](0, neighbours=3).fit(np.c_[seen.obs, seen.action], seen.next_obs - seen.obs)
    estimate = reference.predict(np.c_[new.obs, new.action])
    score, figures = bonus.assess(new)
    assert_allclose([score, figures["aleatoric"]], [estimate.epistemic, estimate.aleatoric], rtol=1e-5)


def chain(cells):
    """Both moves from each of these cells. Ten cells, seen one-hot, form two rings of five."""
    cell, right = np.repeat(cells, 2), np.arange(2 * len(cells)) % 2
    reached = cell // 5 * 5 + (cell + 2 * right - 1) % 5
    return rows(np.eye(10)[cell], np.eye(10)[reached], np.eye(2)[right])


@pytest.mark.parametrize(
    "name",
    [
        "cdrm",
        "icm",
        "rnd",
        "disagreement",
        "ngu",
        "re3",
        "noveld",
        "ama",
        "information_gain",
        "estimator",
    ],
)
def test_lifelong_bonuses_fall_where_they_trained_and_stay_higher_elsewhere(name):
    bonus = build(name, 10, **({"estimator": "knn"} if name == "estimator" else {}))
    known, unknown = chain(np.arange(5)), chain(np.arange(5, 10))
    bonus.update(known)
    early = bonus.score(known).mean()
    for _ in range(60):
        bonus.update(known[np.arange(250) % 10])
    assert bonus.score(known).mean() < early
    assert bonus.score(known).max() < bonus.score(unknown).min()


@pytest.mark.parametrize("name", ["disagreement", "information_gain"])
def test_an_ensemble_of_one_is_refused_as_it_could_only_pay_zero(name):
    with pytest.raises(ValueError, match="members must be greater than or equal to 2, got 1"):
        build(name, members=1)
