"""An online CDRM of an env's dynamics, and the mask that its AU gives."""

from typing import Any

import numpy as np

from ..cdrm import CDRM
from ..common.arrays import Array
from ..encoding.problem import Problem
from ..transitions import Transitions, side_by_side
from .mask import NoiseMask
from .metric import choose_metric
from .scoring import Appraisal, appraise

ONLINE: dict[str, Any] = {
    "joint": False,  # the mask needs AU for each feature
    "autoregressive": True,
    "hidden": (64, 64),
    "bumps": 3,
    "batch_size": 64,
    "learning_rate": 3e-3,
    # The contrastive loss alone would first sharpen the features that stand still, and widen the bumps of
    # the rest: unlearned features would look like noise for a long time.
    "min_width": 0.1,
    "mean_weight": 10.0,
    "alpha": 0.0,
    "centres": 8192,
}
FOCUS_ROWS = 8192
"""The metric is chosen on at most this many rows."""


class WorldModel:
    """Learns each feature's change from the observation and the action, and finds the noisy features.

    Args:
        problem: The spaces, the generator and the device.
        masking: Whether noise is left out of EU.
        **settings: Passed on to `CDRM`.
    """

    REVIEW_EVERY = 1024

    def __init__(self, problem: Problem, masking: bool = True, **settings: Any) -> None:
        self.problem = problem
        self.cdrm = CDRM(problem.rng, device=str(problem.device), **ONLINE | settings)
        self.cdrm.start((problem.obs_size + problem.action_size,), (problem.obs_size,))
        # Among many features the action would be drowned out, and with it the remote that works a TV.
        loudness = np.clip(1.5 * (problem.obs_size / problem.action_size) ** 0.5, 1, 8)
        self.cdrm.emphasis = np.repeat([1, loudness], [problem.obs_size, problem.action_size])
        self.mask = NoiseMask(problem.observations.names, problem.protected | (not masking))
        self.steps = self.reviewed_at = self.focused_at = 0
        self.training_due = 1.0

    @property
    def noisy(self) -> Array:
        """Which features are noise, as booleans."""
        return self.mask.noisy

    @property
    def masked(self) -> Array:
        """Which features are masked: the noisy ones, unless that would leave nothing to explore."""
        return self.mask.masked

    @property
    def maskable(self) -> Array:
        """Which features may be masked: none with `mask=False`, and otherwise all but `never_mask`."""
        return ~self.mask.protected

    @property
    def judged(self) -> Array:
        """Which features have changed often enough for the mask to give a verdict."""
        return self.mask.judged

    def expected_change(self, obs: Array, action: Array) -> Array:
        """The mean of each feature's change, `(n, obs_size)`."""
        return self.cdrm.moments(side_by_side(obs, action))[0]

    def sample_change(self, obs: Array, action: Array, rng: np.random.Generator) -> Array:
        """One draw of each row's change, `(n, obs_size)`, and NaN where the model has no data."""
        return self.cdrm.sample(np.hstack([obs, action]), seed=rng)[:, 0]

    def uncertainty(self, obs: Array, action: Array) -> tuple[Array, Array]:
        """EU `(n,)` over the unmasked features, and AU `(n, obs_size)` of the next observation."""
        return self.cdrm.uncertainty(side_by_side(obs, action))

    def assess(self, batch: Transitions) -> Appraisal:
        """The EU, AU and surprise of each transition."""
        cdrm, density = self.cdrm, self.cdrm.density
        rows = batch.obs, batch.action, batch.next_obs, self.reached(batch)
        summary = cdrm.mean, cdrm.scale, cdrm.summary.network
        counting = density.metric.arrays, density.cells, density.bandwidth
        return Appraisal(*appraise(*rows, summary, *counting, cdrm.heeded, self.mask.changes))

    def reached(self, batch: Transitions) -> Array:
        """The next observations to count. A masked feature that crept is lifted out of its noise's band.

        It crept if it moved a little where the model's AU for it is low: it is noise elsewhere, not here.
        """
        if (crept := self.mask.habits.creeps(batch)) is None:
            return batch.next_obs
        limits = self.mask.habits.limits
        crept &= self.cdrm.moments(side_by_side(batch.obs, batch.action))[1] < limits
        metric = self.cdrm.density.metric
        return (batch.next_obs + crept * (metric.high - metric.low)[: len(limits)]).astype(np.float32)

    def update(self, batch: Transitions) -> dict[str, float]:
        """Learns from new transitions, and now and then reviews the mask and the metric."""
        x, change = side_by_side(batch.obs, batch.action), batch.next_obs - batch.obs
        if self.steps:
            # Judged before the model trains on them, so that memorised noise cannot pass for signal.
            self.mask.observe(batch, *self.cdrm.moments(x)[:2])
        self.steps += len(batch)
        if (remasked := self._review()) or self.steps >= 1.5 * self.focused_at:
            self._focus(np.hstack([x, change]))
        if remasked:
            self.cdrm.density.refine()
        rows = self.cdrm.remember(x, change)
        if (reached := self.reached(batch)) is not batch.next_obs:
            self.cdrm.density.add(side_by_side(reached, batch.action)[(reached != batch.next_obs).any(1)])
        # A gradient step for every 32 transitions at first, as the mask waits for it, and later every 512.
        self.training_due += len(batch) / min(max(self.steps / 40, 32), 512)
        if self.training_due >= 1:
            self.cdrm.train(rows, int(self.training_due))
            self.training_due %= 1
        return self.cdrm.losses

    def _review(self) -> bool:
        interval = self.REVIEW_EVERY / 2 if self.mask.on_probation else self.REVIEW_EVERY
        if self.steps - self.reviewed_at < interval:
            return False
        self.reviewed_at = self.steps
        return self.mask.review()

    def _focus(self, fresh: Array) -> None:
        self.focused_at, size = self.steps, self.problem.obs_size
        rows = self.cdrm.reservoir.joined(fresh)
        obs, action, change = np.split(rows[:: len(rows) // FOCUS_ROWS + 1], [size, -size], axis=1)
        self.cdrm.focus(choose_metric(obs, action, change, self.mask), ~self.mask.hidden)
