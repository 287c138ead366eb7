"""The baselines see pixels through a CNN. Every other bonus sees patches alone."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal
from stable_baselines3.common.env_util import make_vec_env

from curiogym.agents import make_agent
from curiogym.curiosity import BONUSES, Bonus, Sum, Transitions, VecCuriosity
from curiogym.curiosity.bonuses import RND
from curiogym.curiosity.common.moments import Moments
from curiogym.curiosity.common.networks import ImageNetwork
from curiogym.curiosity.encoding.features import Features

BASELINES = [name for name in BONUSES if name not in ("cdrm", "estimator")]
SMALL = {"hidden": 16, "latent": 8, "memory": 32}


class Dot(gym.Env):
    """A dot that moves within the top left patch, so that no patch's mean ever changes."""

    observation_space, action_space = spaces.Box(0, 255, (36, 36, 1), np.uint8), spaces.Discrete(9)

    def show(self, place):
        image = np.zeros((36, 36, 1), np.uint8)
        image[divmod(place, 3)] = 9
        return image

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.show(0), {}

    def step(self, action):
        self.age += 1
        return self.show(action), 0.0, False, self.age == 5, {}


def wrapped(bonus, seed=0, **settings):
    if isinstance(bonus, str):
        settings["bonus_kwargs"] = SMALL | ({} if bonus == "re3" else {"batch_size": 8, "replay_ratio": 1})
    env = VecCuriosity(
        make_vec_env(Dot, 2), bonus=bonus, seed=seed, warmup=0, update_every=8, normalize=False, **settings
    )
    env.reset()
    return env


def play(env, seed, steps=20):
    return np.array(
        [env.step(action)[1] for action in np.random.default_rng(seed).integers(9, size=(steps, 2))]
    )


def pixels(space, values, **selection):
    """What a CNN gets before there are any statistics."""
    features = Features(space, **selection)
    rows = features.encode(values, 1)
    rows = features.images.with_detail(rows, values) if features.images.detail_size else rows
    return features.images.standardize(rows, Moments(len(features.names)))[0, : -len(features.names)]


@pytest.mark.parametrize("shape", [(72, 108, 3), (3, 72, 108), (2, 72, 108, 3), (72, 108)])
def test_a_large_image_is_averaged_down_to_36_by_36(shape):
    image, axis = np.random.default_rng(0).integers(5, size=shape, dtype=np.uint8), shape.index(72)
    blocks = image.reshape(*shape[:axis], 36, 2, 36, 3, *shape[axis + 2 :]).mean((axis + 1, axis + 3))
    assert_allclose(pixels(spaces.Box(0, 255, shape, np.uint8), image), blocks.ravel(), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "dtype", "shapes"),
    [
        ((7, 7, 3), np.uint8, [(1, 7, 7, 3)]),
        ((3, 7, 7), np.float32, [(3, 7, 7, 1)]),
        ((7, 7, 12), np.uint8, [(1, 7, 7, 12)]),
        ((4, 128), np.uint8, []),
        ((8, 17), np.float32, []),
    ],
)
def test_a_small_image_is_read_as_it_is_and_stacked_vectors_are_no_image(shape, dtype, shapes):
    space, values = spaces.Box(0, 255, shape, dtype), np.random.default_rng(0).integers(5, size=shape)
    assert Features(space).images.shapes == shapes
    assert_array_equal(pixels(space, values), values.ravel() if shapes else [])


@pytest.mark.parametrize("side", [18, 36, 50])
def test_an_ignored_patch_takes_its_pixels_with_it(side):
    image = np.ones((side, side, 1), np.uint8)
    image[side // 12 :] = 4
    space = spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 255, image.shape, np.uint8))
    seen = pixels(space, {"a": 1, "b": image}, ignore=["b[1:]"]).reshape(36, 36)
    assert_array_equal(seen[:, 0], [1] * 3 + [0] * 33)


def test_a_channel_has_one_scale_and_each_patch_its_own_centre():
    features, moments = Features(spaces.Box(0, 255, (5, 5, 2), np.uint8)), Moments(50)
    images = np.zeros((2, 5, 5, 2))
    images[1, 0, 0] = 10, 100  # so the channels' mean variances are 25 / 25 and 2500 / 25
    moments.update(features.encode(images, 2))
    images[0, 4, 4] = 2, 30
    seen = features.images.standardize(features.encode(images[0], 1), moments)[0, :50].reshape(5, 5, 2)
    assert_allclose([seen[0, 0], seen[4, 4]], [[-5, -5], [2, 3]], rtol=1e-5)


@pytest.mark.parametrize("members", [None, 3])
def test_an_image_network_answers_as_it_learns(members):
    rng = np.random.default_rng(0)
    network = ImageNetwork([(2, 36, 36, 1), (1, 7, 5, 3)], (4, 8, 2), rng, members)
    x = rng.normal(size=(5, 2 * 36 * 36 + 7 * 5 * 3 + 4)).astype(np.float32)
    network(x).sum().backward()
    assert all(weight.grad.any() for weight in network.parameters())
    assert_allclose(network.infer(x), network(x).detach(), atol=1e-5)


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_sees_within_a_patch_and_resumes(name, tmp_path):
    env, copy = wrapped(name), wrapped(name, seed=1)
    play(env, 0, steps=22)
    env.curiosity.save(tmp_path / "saved.pt")
    play(copy, 0, steps=22)
    copy.curiosity.load(tmp_path / "saved.pt")
    assert_array_equal(play(env, 1, steps=8), play(copy, 1, steps=8))
    bonus = env.curiosity.bonus
    network = next(part for part in vars(bonus).values() if isinstance(part, ImageNetwork))
    seen = bonus.window.latest(16)
    seen.action[:] = seen.action[0]
    outputs = network.infer(bonus.query(seen) if hasattr(bonus, "query") else bonus.standardize(seen.before))
    assert not np.ptp(seen.next_obs, axis=0).any()
    assert np.ptp(outputs, axis=-2).max() > 0.01


def test_a_users_bonus_sees_patches_even_beside_a_baseline():
    class Recorder(Bonus):
        def setup(self, problem):
            pass

        def score(self, batch):
            self.batch = batch
            return np.ones(len(batch))

        def update(self, batch):
            return {}

    alone, beside = Recorder(), Recorder()
    for bonus in alone, Sum(beside, RND(**SMALL)):
        play(wrapped(bonus), 0, steps=3)
    assert alone.batch.detail is None
    assert_array_equal([alone.batch.next_obs, beside.batch.next_obs], np.tile(np.eye(144)[0], (2, 2, 1)))


def test_a_masked_patch_takes_its_pixels_with_it():
    env = wrapped("rnd", mask=True)
    play(env, 0, steps=3)
    bonus = env.curiosity.bonus
    batch = Transitions.join(env.curiosity.recent)
    assert np.ptp(bonus.score(batch)) > 0
    bonus.mask.hidden[0] = True
    assert np.ptp(bonus.score(batch)) < 1e-6


def test_a_replay_buffer_rescores_the_pixels():
    env = wrapped("rnd", weight=1, frozen=True)
    model = make_agent("dqn", env, rescore=True, buffer_size=32, learning_starts=99, seed=0).learn(32)
    buffer, entries = model.replay_buffer, np.divmod(np.arange(32), 2)
    assert np.ptp(buffer.bonuses) > 0.01
    assert_allclose(buffer.bonus(*entries), buffer.bonuses.ravel(), rtol=1e-4)
