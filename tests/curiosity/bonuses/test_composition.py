"""Building bonuses from names and formulas, combining them, and masking them."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose
from streams import build, pay, rows, walk

from curiogym.curiosity import Bonus, CuriosityWrapper, Masked, Product, Sum, make_bonus
from curiogym.curiosity.bonuses import E3B, RE3, RND, CDRMBonus
from curiogym.curiosity.common import attributes


class Feature(Bonus):
    """Pays one feature of the next observation."""

    def __init__(self, index=0):
        self.index = index

    def setup(self, problem):
        pass

    def score(self, batch):
        return batch.next_obs[:, self.index]

    def update(self, batch):
        return {"loss": float(self.index)}


def test_a_formula_is_a_weighted_sum_of_products():
    bonus = make_bonus("rnd+2.5e-1 * re3*e3b + -1*cdrm", bonus_kwargs={"re3": {"k": 3}})
    first, product, last = bonus.parts
    assert [type(part) for part in (bonus, first, product, last)] == [Sum, RND, Product, CDRMBonus]
    assert [type(part) for part in product.parts] == [RE3, E3B]
    assert bonus.weights.tolist() == [1, 0.25, -1]
    assert product.parts[0].k == 3


def test_a_class_is_found_by_its_path():
    assert make_bonus("curiogym.curiosity.bonuses:RE3", bonus_kwargs={"k": 2}).k == 2


@pytest.mark.parametrize(
    ("bonus", "settings", "message"),
    [
        ("RND", {}, "did you mean 'rnd'"),
        ("icm + pseudocounts", {}, "did you mean 'pseudo_counts'"),
        ("rnd +", {}, "a sum of products"),
        ("rnd", {"learningrate": 1}, "did you mean 'learning_rate'"),
        ("rnd", {"learning_rate": "fast"}, "learning_rate must be a valid number, got 'fast'"),
        ("re3", {"k": 0}, "k must be greater than or equal to 1, got 0"),
        ("re3", {"k": 2.5}, "k must be a valid integer"),
        ("rnd + re3", {"k": 3}, "unknown part of the formula 'k'"),
        ("estimator", {"estimator": "ensembel"}, "did you mean 'ensemble'"),
        (RND(), {"hidden": 8}, "already built"),
    ],
)
def test_mistakes_are_named(bonus, settings, message):
    with pytest.raises(ValueError, match=message):
        make_bonus(bonus, None, settings)


def test_settings_may_be_written_as_yaml_reads_them():
    bonus = make_bonus("rnd", None, {"learning_rate": "1e-4", "memory": 1e4})
    assert (bonus.learning_rate, bonus.memory, type(bonus.memory)) == (1e-4, 10_000, int)


def test_raw_sums_and_products():
    batch = rows([[0, 0]] * 2, [[2, 3], [-1, 5]])
    total = build(Sum(Feature(0), Feature(1), weights=[1, 10], standardize=False))
    assert total.score(batch).tolist() == [32, 49]
    assert total.update(batch) == {"0_loss": 0, "1_loss": 1}
    assert total.episodic(2) is None
    assert build(Product(Feature(0), Feature(1))).score(batch).tolist() == [6, -5]


def test_a_sum_weighs_its_parts_alike_whatever_their_units():
    batch = rows([[0, 0]] * 2, [[1e-3, 7000], [3e-3, 5000]])  # standard scores (-1, 1) and (1, -1)
    total = build(Sum(Feature(0), Feature(1), weights=[1, 0.25]))
    total.update(batch)
    assert_allclose(total.score(batch), [-0.75, 0.75], rtol=1e-5)


@pytest.mark.parametrize(("combine", "operation"), [(Sum, np.add), (Product, np.multiply)])
def test_episodic_parts_keep_their_own_factors(combine, operation):
    alone, settings = build("ride"), {"standardize": False} if combine is Sum else {}
    both = build(combine(make_bonus("ride"), Feature(1), **settings))
    memories, step = (alone.episodic(2), both.episodic(2)), walk(np.random.default_rng(0), 2)
    for t in range(4):
        expected = operation(pay(alone, memories[0], step), step.next_obs[:, 1])
        assert_allclose(pay(both, memories[1], step), expected, rtol=1e-6)
        for memory in memories if t == 1 else ():
            memory.clear(np.array([1]))


@pytest.mark.parametrize(
    ("name", "mask", "has_world"),
    [("rnd", None, False), ("rnd + re3", None, False), ("rnd", True, True), ("rnd * cdrm", None, True)],
)
def test_the_world_model_is_exposed(name, mask, has_world):
    assert (build(name, mask=mask).world is not None) == has_world


@pytest.mark.parametrize("mask", [None, True, False])
def test_cdrm_masks_by_itself(mask):
    for bonus in (build("cdrm", mask=mask), build(CDRMBonus(), mask=mask), build("cdrm * rnd", mask=False)):
        assert not isinstance(bonus, Masked)
        assert bonus.world.mask.protected.all() == (mask is False or isinstance(bonus, Product))


def with_tv(rng, n):
    """A walk in the first feature, and fresh noise in the other two."""
    batch = walk(rng, n, 3)
    batch.obs[:, 1:], batch.next_obs[:, 1:] = rng.uniform(-1, 1, (2, n, 2))
    return batch


def trained(name, mask, **settings):
    bonus, rng = build(name, 3, mask=mask, **settings), np.random.default_rng(0)
    for _ in range(32):
        bonus.update(with_tv(rng, 256))
    return bonus


def test_a_users_bonus_sees_the_signal_and_not_the_noise():
    batch = with_tv(np.random.default_rng(1), 64)
    signal, noise = (trained(Feature(index), True).score(batch) for index in (0, 1))
    assert_allclose(signal, batch.next_obs[:, 0], atol=1e-6)
    assert noise.std() < 1e-6


@pytest.mark.parametrize(("name", "settings"), [("icm", {"replay_ratio": 4}), ("re3", {})])
def test_the_mask_stops_paying_for_a_tv_and_goes_on_paying_for_new_places(name, settings):
    known = with_tv(np.random.default_rng(1), 256)
    far = rows(known.obs + np.array([8, 0, 0]), known.next_obs + np.array([9, 0, 0]), known.action)
    masked, plain = (trained(name, mask, **settings) for mask in (True, False))
    assert masked.score(known).mean() < 0.3 * plain.score(known).mean()
    assert masked.score(far).mean() > 5 * masked.score(known).mean()


class ManualWorld:
    """Stands in for a world model whose mask the test sets."""

    class Mask:
        def __init__(self):
            self.hidden = np.zeros(2, bool)

        def apply(self, features):
            return features * ~self.hidden

    def __init__(self):
        self.mask = self.Mask()
        self.hidden = self.mask.hidden

    def copy_mask(self):
        return deepcopy(self.mask)

    def update(self, batch):
        return {}


def with_manual_mask(name, **settings):
    bonus = build(name, mask=True, **settings)
    bonus.world = ManualWorld()
    bonus.mask = ManualWorld.Mask()
    return bonus


def set_mask(bonus, masked):
    bonus.world.mask.hidden[1] = masked
    bonus.update(rows([[0, 0]], [[9, 0]]))


def test_a_lifelong_memory_follows_the_mask_on_and_off():
    bonus = with_manual_mask("re3", k=1)
    bonus.update(rows([[0, 0]] * 2, [[1, 1], [2, -1]]))
    seen, recombined = rows([[0, 0]], [[1, 1]]), rows([[0, 0]], [[1, -1]])
    for masked in (False, True, False):
        set_mask(bonus, masked)
        assert bonus.score(seen) < 1e-5
        assert (bonus.score(recombined) < 1e-5) == masked


def test_an_episodic_memory_follows_the_mask_on_and_off():
    bonus = with_manual_mask("ride")
    set_mask(bonus, False)
    memory = bonus.episodic(2)

    def counts(tv):
        return (memory.visit(rows([[0, 0]] * 2, [[5, tv]] * 2)) ** -2).round().tolist()

    assert [counts(1), counts(2)] == [[1, 1], [1, 1]]
    memory.clear(np.array([1]))
    set_mask(bonus, True)
    assert counts(3) == [3, 1]
    set_mask(bonus, False)
    assert counts(1) == [2, 1]


def test_a_checkpoint_holds_an_active_mask():
    original, copy = trained("ngu", True), build("ngu", 3, mask=True, seed=1)
    assert original.mask.masked.tolist() == [False, True, True]
    attributes.restore(copy, attributes.snapshot(original))
    batch = with_tv(np.random.default_rng(1), 256)
    assert original.update(batch) == copy.update(batch)
    np.testing.assert_array_equal(original.score(batch), copy.score(batch))


def test_a_masked_formula_runs_in_a_wrapper_and_resumes(tmp_path):
    def wrap(seed):
        settings = {"mask": True, "bonus_kwargs": {"re3": {"k": 2}}, "update_every": 4, "warmup": 4}
        env = CuriosityWrapper(gym.make("MountainCar-v0"), bonus="re3 + 0.5 * ride", seed=seed, **settings)
        env.reset(seed=0)
        return env

    def play(env):
        return [env.step(t % 3)[4]["intrinsic_reward"] for t in range(14)]

    original, copy = wrap(0), wrap(1)
    assert play(original) != play(copy)
    original.curiosity.save(tmp_path / "state.pt")
    copy.curiosity.load(tmp_path / "state.pt")
    assert play(original) == play(copy)
