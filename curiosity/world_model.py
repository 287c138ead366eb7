"""An online CDRM of an env's dynamics, and the mask that its AU gives."""

from typing import Any

import numpy as np

from .bonus import Problem
from .cdrm import CDRM
from .cdrm.density import Metric
from .mask import NoiseMask
from .transitions import Array, TransitionBuffer, Transitions

K = dict(bandwidth=1.0, quantile=0.25, hidden=64, batch=128, floor=0.1, mse=10, lr=3e-3, early=16384, bumps=3)


class WorldModel:
    """Learns each feature's change from the observation and the action, and finds the features that are noise.

    Args:
        problem: The spaces, the generator and the device.
        masking: Whether noise is left out of EU.
        **settings: Passed on to `CDRM`.
    """

    REVIEW_EVERY = 1024

    def __init__(self, problem: Problem, masking: bool = True, **settings: Any) -> None:
        self.problem = problem
        online = dict(
            hidden=(K["hidden"],) * 2,
            bumps=K["bumps"],
            min_width=K["floor"],
            batch_size=K["batch"],
            learning_rate=K["lr"],
            alpha=0.0,
            mean_weight=K["mse"],
        )
        self.cdrm = CDRM(
            problem.rng, joint=False, autoregressive=True, device=str(problem.device), **online | settings
        )
        self.cdrm.start((problem.obs_size + problem.action_size,), (problem.obs_size,))
        self.mask = NoiseMask(problem.observations.names, problem.protected | (not masking))
        self.steps = 0
        self.reviewed_at = 0
        self.focused_at = 0

    def uncertainty(self, obs: Array, action: Array) -> tuple[Array, Array]:
        """EU `(n,)` over the unmasked features, and AU `(n, obs_size)` of the next observation."""
        return self.cdrm.uncertainty(np.concatenate((obs, action), axis=1))

    def update(self, batch: Transitions) -> dict[str, float]:
        x, change = np.concatenate((batch.obs, batch.action), axis=1), batch.next_obs - batch.obs
        if self.steps:
            # Judged before the model trains on them, so that memorised noise cannot pass for signal.
            expected, aleatoric, _ = self.cdrm.moments(x)
            self.mask.observe(batch, expected, aleatoric)
        self.steps += len(batch)
        changed = False
        if self.steps - self.reviewed_at >= self.REVIEW_EVERY:
            self.reviewed_at = self.steps
            changed = self.mask.review()
        if changed or self.steps >= 1.5 * self.focused_at:
            self._focus(np.hstack([x, change]))
        rows = self.cdrm.remember(x, change)
        self.cdrm.train(rows, max(1, min(8, K["early"] // self.steps)))
        return self.cdrm.losses

    def _focus(self, fresh: Array) -> None:
        """Measures each feature in its typical change, and sets the bandwidth to a short step."""
        self.focused_at = self.steps
        rows, size = np.vstack([self.cdrm.reservoir.kept, fresh]), self.problem.obs_size
        obs, change = rows[:, :size], rows[:, -size:]
        typical = np.sqrt(np.square(change).mean(0))
        unit = np.maximum(typical, np.abs(change).max(0) / 8)
        unit = np.where(unit > 0, unit, obs.std(0))
        weights = np.divide(1, unit, out=np.zeros(size), where=unit > 0)
        lengths = np.linalg.norm(change * weights * ~self.mask.masked, axis=1)
        weights /= K["bandwidth"] * (np.quantile(lengths[lengths > 0], K["quantile"]) if lengths.any() else 1)
        low, high = self.mask.bands(obs.mean(0))
        pad = (0, self.problem.action_size)
        self.cdrm.focus(
            Metric.weighted(np.pad(low, pad), np.pad(high, pad), np.pad(weights, pad)), ~self.mask.masked
        )
