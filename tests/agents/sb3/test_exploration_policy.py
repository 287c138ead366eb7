import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_vec_env

from curiogym.agents import ExplorationPolicy, make_agent

STATES = torch.tensor([[-1.0, 0.0], [0.0, 0.03]])


def keyed(env):
    return gym.wrappers.TransformObservation(
        env, lambda obs: {"a.b": obs}, spaces.Dict({"a.b": env.observation_space})
    )


def cars(wrapper=None):
    return make_vec_env("MountainCar-v0", 16, seed=0, wrapper_class=wrapper)


@pytest.mark.parametrize("algorithm", [PPO, A2C])
def test_a_stock_learner_gets_place_cells_and_saves_them(algorithm, tmp_path):
    model = algorithm(ExplorationPolicy, cars(), n_steps=32, seed=0)
    model.policy.eval().predict(np.zeros(2))
    with torch.no_grad():
        model.policy(STATES)
    model.learn(2560).save(tmp_path / "agent")
    loaded = algorithm.load(tmp_path / "agent").policy.eval()
    here, elsewhere = loaded.extract_features(STATES)[:, 2:]
    assert here.max() == 5
    assert torch.cosine_similarity(here, elsewhere, dim=0) < 0.05
    torch.testing.assert_close(loaded.predict_values(STATES), model.policy.eval().predict_values(STATES))


def test_a_dict_is_learned_as_the_vector_in_it():
    plain, in_dict = (
        make_agent("ppo", cars(wrapper), seed=0, n_epochs=1).learn(4096) for wrapper in (None, keyed)
    )
    assert plain.policy.has_place_cells
    torch.testing.assert_close(plain.policy.state_dict(), in_dict.policy.state_dict())
    exported = torch.export.export(plain.policy.features_extractor, (STATES,)).module()
    torch.testing.assert_close(exported(STATES), plain.policy.extract_features(STATES))


def test_a_recurrent_learners_padding_enters_no_statistic():
    def shifted(env):
        return gym.wrappers.TransformObservation(env, lambda obs: obs + 100, spaces.Box(0, 200, (4,)))

    env = make_vec_env("CartPole-v1", 4, wrapper_class=shifted)
    model = make_agent("recurrent_ppo", env, n_steps=64, n_epochs=1, policy_kwargs={"lstm_hidden_size": 4})
    assert model.learn(256).policy.features_extractor.running_centre.min() > 99
