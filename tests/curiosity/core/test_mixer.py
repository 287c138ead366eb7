import gymnasium as gym
import numpy as np
import pytest
from scripted import Counter, Reached, drive, vec

from curiogym.curiosity import CuriosityWrapper, VecCuriosity, VectorCuriosity, find_curiosity
from curiogym.curiosity.core.mixer import BonusNormalizer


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


@pytest.mark.parametrize(
    ("each", "last", "terminates", "settled"),
    [
        (0, 0, True, True),
        (1, 1, True, True),
        (0, -1, True, True),
        (0, 1, True, False),
        (-1, -1, True, False),
        (0, 0, False, False),
    ],
    ids=["death", "lost pay", "penalty", "goal", "end of costs", "time limit"],
)
@pytest.mark.parametrize("interface", ["env", "vector", "vec"])
def test_an_end_that_the_task_does_not_reward_pays_what_the_dullest_life_would(
    each, last, terminates, settled, interface
):
    """The bonus is 1, 2 and 3 in turn, with z-scores of -1.22, 0 and 1.22. An end forgoes 7 steps of 10."""
    env = gym.wrappers.TransformReward(
        Counter(terminates=terminates), lambda _: last if env.unwrapped.t == 3 else each
    )
    settings = {"bonus": Reached, "weight": 0.5}
    if interface == "env":
        wrapped = gym.wrappers.Autoreset(CuriosityWrapper(env, **settings))
    elif interface == "vector":
        wrapped = VectorCuriosity(gym.vector.SyncVectorEnv([lambda: env]), **settings)
    else:
        wrapped = VecCuriosity(vec(env), **settings)
    paid = []
    find_curiosity(wrapped).listeners.append(lambda _, metrics: paid.extend(metrics["intrinsic_reward"]))
    find_curiosity(wrapped).mixer.longest = 10
    wrapped.reset()
    while len(paid) < 600:
        wrapped.step(0 if interface == "env" else np.zeros(1, int))
    size = 0.5 * 1.5**0.5
    assert paid[-3:] == pytest.approx([-size, 0, size - 7 * size if settled else size], rel=0.02, abs=0.01)


@pytest.mark.parametrize(("first_length", "forgone"), [(3, 0), (5, 2), (500, 100)])
def test_an_end_forgoes_the_steps_of_the_longest_episode_up_to_the_horizon(first_length, forgone):
    class Step(Reached):
        def score(self, batch):
            return batch.next_obs[:, 0] % 3 == 0

    env = VecCuriosity(vec(counter := Counter(first_length, terminates=True)), bonus=Step, weight=1, warmup=0)
    env.reset()
    drive(env, first_length)
    counter.length = 3
    # A third of the bonuses are 1, with a z-score of 1.41. The rest have -0.71.
    assert drive(env, 300)[-1, 0] == pytest.approx(2**0.5 - forgone / 2**0.5, rel=0.02, abs=0.02)


def test_a_terminal_state_becomes_as_familiar_as_any_other():
    env = VecCuriosity(vec(*(Counter(terminates=True) for _ in range(16))), seed=0)
    env.reset()
    before, terminal = [env.step(np.zeros(16, int))[3][0]["epistemic"] for _ in range(150)][-2:]
    assert terminal < 2 * before < 0.5
