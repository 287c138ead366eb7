import pytest
import torch
from stable_baselines3 import DQN

from curiogym.agents import make_agent
from curiogym.agents.sb3.dqn import MlpQUpdate


@pytest.mark.parametrize("settings", [{}, {"n_steps": 3, "max_grad_norm": 0.01}])
def test_the_update_is_sb3s(settings, monkeypatch):
    def trained():
        keywords = {"optimizer_class": torch.optim.SGD}
        small = {
            "learning_starts": 32,
            "buffer_size": 200,
            "learning_rate": 0.1,
            "target_update_interval": 50,
        }
        return make_agent("dqn", "CartPole-v1", seed=0, policy_kwargs=keywords, **small | settings).learn(128)

    ours = trained()
    monkeypatch.setattr(MlpQUpdate, "train", DQN.train)
    theirs = trained()
    assert ours._n_updates == theirs._n_updates == 24
    torch.testing.assert_close(ours.policy.state_dict(), theirs.policy.state_dict(), atol=1e-5, rtol=1e-3)
    assert ours.logger.name_to_value["train/loss"] == pytest.approx(
        theirs.logger.name_to_value["train/loss"], rel=1e-3
    )
