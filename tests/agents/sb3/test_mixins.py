import numpy as np
import pytest
import torch
from stable_baselines3 import TD3
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from curiogym.agents import make_agent


def look(model):
    model.policy(torch.ones(3, 2), deterministic=True)
    model.predict(np.ones((16, 2)), deterministic=True)


class Look(BaseCallback):
    def _on_step(self):
        look(self.model)
        return True

    _on_rollout_start = _on_rollout_end = _on_training_start = _on_training_end = _on_step


class Interrupt(BaseCallback):
    def _on_step(self):
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("algorithm", "settings"), [("ppo", {"n_epochs": 1}), ("a2c", {}), ("dqn", {"gradient_steps": 1})]
)
def test_looking_at_the_policy_changes_nothing(algorithm, settings):
    states = []
    for callback in None, Look():
        model = make_agent(algorithm, make_vec_env("MountainCar-v0", 16), seed=0, **settings)
        for _ in range(2):
            model.learn(2048, callback, reset_num_timesteps=False)
        states.append(model.policy.state_dict())
    torch.testing.assert_close(*states, atol=0, rtol=0)


def test_an_interrupted_agent_is_at_rest_and_learns_on():
    model = make_agent("ppo", make_vec_env("MountainCar-v0", 16), seed=0, n_epochs=1)
    with pytest.raises(KeyboardInterrupt):
        model.learn(2048, Interrupt())
    for _ in range(200):
        look(model)
    assert model.learn(2048).policy.features_extractor.gain > 0


@pytest.mark.parametrize("n_envs", [1, 3])
def test_td3_goes_on_with_another_number_of_envs(tmp_path, n_envs):
    model = make_agent(
        "td3", make_vec_env("Pendulum-v1", 2), buffer_size=500, policy_kwargs={"net_arch": [4]}
    )
    model.learn(64).save(tmp_path / "agent")
    for cls in TD3, type(model):
        loaded = cls.load(tmp_path / "agent", make_vec_env("Pendulum-v1", n_envs)).learn(32)
        assert loaded.action_noise().size == n_envs
