"""DQN's update without autograd, which pays for the time that the bonus takes."""

from typing import Any

import torch
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.dqn.policies import QNetwork
from torch import Tensor, nn

from ..policy import StandardFeatures
from .passes import clip_and_step, mlp_backward, mlp_forward


class MlpQUpdate(OffPolicyAlgorithm):
    """SB3's update, for ReLU layers on fixed features. Any other network gets SB3's own code."""

    q_net: Any
    q_net_target: Any
    max_grad_norm: float

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        net = self.q_net
        plain = type(net) is QNetwork and type(net.features_extractor) is StandardFeatures
        if not (
            plain and net.activation_fn is nn.ReLU and all(each.requires_grad for each in net.parameters())
        ):
            return super().train(gradient_steps, batch_size)
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        losses = [self._descend(batch_size) for _ in range(gradient_steps)]
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", sum(losses) / len(losses))

    @torch.no_grad()
    def _descend(self, batch_size: int) -> float:
        batch: Any = self.replay_buffer.sample(batch_size, env=self._vec_normalize_env)  # type: ignore[union-attr]
        discounts = self.gamma if getattr(batch, "discounts", None) is None else batch.discounts
        following = _run(self.q_net_target, batch.next_observations)[1][-1].amax(1, keepdim=True)
        targets, actions = batch.rewards + (1 - batch.dones) * discounts * following, batch.actions.long()
        layers, activations = _run(self.q_net, batch.observations)
        values = activations[-1].gather(1, actions)
        d_values = (values - targets).clamp_(-1, 1).div_(len(values)).to(values.dtype)  # of the Huber loss
        gradients = mlp_backward(
            layers, activations, torch.zeros_like(activations[-1]).scatter_(1, actions, d_values)
        )
        for (weight, bias), pair in zip(layers, gradients, strict=True):
            weight.grad, bias.grad = pair
        clip_and_step(self.policy.optimizer, self.max_grad_norm)
        return nn.functional.smooth_l1_loss(values, targets).item()


def _run(net: Any, observations: Any) -> tuple[list[tuple[Tensor, Tensor]], list[Tensor]]:
    layers = [(layer.weight, layer.bias) for layer in list(net.q_net)[::2]]
    return layers, mlp_forward(layers, net.extract_features(observations, net.features_extractor))
