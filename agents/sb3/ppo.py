"""PPO's update with one critic for the task and one for the bonus."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.utils import explained_variance

from ...curiosity.common.arrays import Array
from ...curiosity.common.compiled import jit
from .critics import standardized
from .mixins import time_ordered
from .passes import clip_and_step
from .rollouts import TwoStreamRollouts


class Targets(NamedTuple):
    """A rollout's rows. `returns` and `values` are standardised, with a column for each critic."""

    log_probs: Array
    advantages: Array
    returns: Array
    values: Array
    shares: Array


@jit()
def _policy_loss(log_probs: Array, rows: Array, targets: Targets, clip: float) -> tuple[Array, Array]:
    """The clipped surrogate, the approximate KL and the clip fraction; and the first's gradient."""
    figures, gradient = np.zeros(3), np.zeros(len(rows), np.float32)
    for i, row in enumerate(rows):
        log_ratio, advantage = log_probs[i] - targets.log_probs[row], targets.advantages[row]
        ratio = np.exp(log_ratio)
        plain, clipped = advantage * ratio, advantage * min(max(ratio, 1 - clip), 1 + clip)
        if abs(ratio - 1) <= clip or plain < clipped:
            gradient[i] = -plain / len(rows)
        figures[0] -= min(plain, clipped)
        figures[1] += ratio - 1 - log_ratio
        figures[2] += abs(ratio - 1) > clip
    return figures / len(rows), gradient


@jit()
def _value_loss(values: Array, rows: Array, targets: Targets, clip: float) -> tuple[float, Array]:
    """Both critics' squared errors, weighted by their shares; and its gradient."""
    loss, gradient = 0.0, np.zeros_like(values)
    for i, row in enumerate(rows):
        for critic, share in enumerate(targets.shares):
            old = targets.values[row, critic]
            error = min(max(values[i, critic], old - clip), old + clip) - targets.returns[row, critic]
            loss += share * error**2 / len(rows)
            if abs(values[i, critic] - old) <= clip:
                gradient[i, critic] = 2 * share * error / len(rows)
    return loss, gradient


class TwoCritics(TwoStreamRollouts):
    """Follows the task's advantage plus the weight times the bonus's.

    Each critic learns in its own units, so a change of the weight acts at once and leaves no stale values.

    Attributes:
        bonus_gamma: The bonus's discount, if `gamma` is larger. Far-off novelty is gone when it is reached.
    """

    LOGGED = "policy_gradient_loss", "approx_kl", "clip_fraction", "value_loss", "entropy_loss"
    bonus_gamma = 0.98
    n_epochs: int
    batch_size: int
    normalize_advantage: bool
    target_kl: float | None
    clip_range: Any
    clip_range_vf: Any

    def train(self) -> None:
        if not self.has_two_critics:
            return super().train()
        policy, task, bonus = self.policy, self.rollout_buffer, self.bonus_rollout
        policy.set_training_mode(True)
        self._update_learning_rate(policy.optimizer)
        advantages = bonus.advantages(min(self.gamma, self.bonus_gamma), self.gae_lambda)
        task.advantages += bonus.weight * advantages
        returns = np.column_stack([task.returns.ravel(), (advantages + bonus.values[:-1]).ravel()])
        values = np.column_stack([task.values.ravel(), bonus.values[:-1].ravel()])
        with (
            standardized(policy.value_net, returns[:, 0], values[:, 0]) as (_, task_scale),
            standardized(policy.bonus_value_net, returns[:, 1], values[:, 1]) as (_, bonus_scale),
        ):
            self._optimize(self._targets(returns, values, np.array([task_scale, bonus_scale])))
        self.logger.record("train/explained_variance", explained_variance(values[:, 0], returns[:, 0]))

    def _targets(self, returns: Array, values: Array, scales: Array) -> Targets:
        advantages = self.rollout_buffer.advantages.astype(float).ravel()
        if self.normalize_advantage:
            advantages = (advantages - advantages.mean()) / (advantages.std() or 1)
        returns, values = ((both - both.mean(0)) / scales for both in (returns, values))
        # The critics share their hidden layers, which serve each as far as its returns matter.
        variances = np.square(scales * [1, self.bonus_rollout.weight])
        return Targets(
            self.rollout_buffer.log_probs.ravel(), advantages, returns, values, variances / variances.sum()
        )

    def _optimize(self, targets: Targets) -> None:
        observations, actions = time_ordered(self.rollout_buffer, self.device)
        clips, taken, history = self._clip_ranges(), actions.numpy(force=True), []
        for rows in self._batches():
            outputs, values = self.passes.forward(
                _select(observations, torch.from_numpy(rows).to(self.device))
            )
            log_probs, entropy = self.sampler.evaluate(outputs, taken[rows], rows)
            figures, d_log_probs = _policy_loss(log_probs, rows, targets, clips["clip_range"])
            value_loss, d_values = _value_loss(values, rows, targets, clips.get("clip_range_vf", np.inf))
            history.append((*figures, value_loss, -entropy))
            if self.target_kl is not None and figures[1] > 1.5 * self.target_kl:
                break
            self._descend(d_log_probs, float(self.vf_coef) * d_values)
        self._record(np.array(history), clips)

    def _clip_ranges(self) -> dict[str, float]:
        schedules = {"clip_range": self.clip_range, "clip_range_vf": self.clip_range_vf}
        return {
            name: float(each(self._current_progress_remaining)) for name, each in schedules.items() if each
        }

    def _batches(self) -> Iterator[Array]:
        size = self.rollout_buffer.rewards.size
        for _ in range(self.n_epochs):
            self._n_updates += 1
            yield from np.split(torch.randperm(size).numpy(), range(self.batch_size, size, self.batch_size))

    def _descend(self, d_log_probs: Array, d_values: Array) -> None:
        for group in self.policy.optimizer.param_groups:
            for parameter in group["params"]:
                parameter.grad = None
        self.passes.backward(self.sampler.backward(d_log_probs, -float(self.ent_coef)), d_values)
        clip_and_step(self.policy.optimizer, self.max_grad_norm)

    def _record(self, history: Array, clips: dict[str, float]) -> None:
        """SB3's tags, with its KL of the last epoch and its loss of the last batch."""
        figures = dict(zip(self.LOGGED, history.mean(0), strict=True)) | clips
        figures["approx_kl"] = history[self.rollout_buffer.rewards.size // -self.batch_size :, 1].mean()
        figures["loss"] = history[-1] @ [1, 0, 0, self.vf_coef, self.ent_coef]
        if hasattr(self.policy, "log_std"):
            figures["std"] = self.policy.log_std.exp().mean().item()
        for name, value in figures.items():
            self.logger.record(f"train/{name}", value)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")


def _select(observations: Any, rows: torch.Tensor) -> Any:
    if isinstance(observations, dict):
        return {key: _select(part, rows) for key, part in observations.items()}
    return observations.index_select(0, rows)
