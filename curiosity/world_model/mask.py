"""Decides, on the evidence of a world model's AU, which features are noise."""

import logging
from collections.abc import Sequence

import numpy as np

from ..common.arrays import Array
from ..common.compiled import jit
from ..common.state import Stateful
from ..transitions import Transitions
from .feature_stats import FeatureStats

logger = logging.getLogger(__name__)

ONE, VALUE, EXPECTED, PREVIOUS, CHANGE = range(5)
"""The terms of each feature's regression: 1, its value, and its expected, previous and actual change."""
MEMORY = 2000
"""Evidence fades over this many changes of a feature, or over half of all so far if that is fewer."""


@jit(fastmath=True)
def _accumulate(
    moments: Array,
    changes: Array,
    squares: Array,
    previous: Array,
    envs: Array,
    value: Array,
    change: Array,
    expected: Array,
    aleatoric: Array,
) -> None:
    """Adds the terms' products, weighted by AU^2, to `moments[0]`, and where it changed to `moments[1]`."""
    n, size = change.shape
    terms, weights, sums = np.ones((5, n)), np.empty((2, n)), np.empty((2, 5, 5))
    for d in range(size):
        count, square = 0, 0.0
        for row in range(n):
            terms[VALUE, row], terms[EXPECTED, row] = value[row, d], expected[row, d]
            terms[PREVIOUS, row], terms[CHANGE, row] = previous[envs[row], d], change[row, d]
            previous[envs[row], d], weight = change[row, d], aleatoric[row, d] ** 2
            changed = abs(change[row, d]) > 0.05 * aleatoric[row, d]
            weights[0, row], weights[1, row] = weight, weight * changed
            count, square = count + changed, square + (weight * terms[CHANGE, row] ** 2) ** 2
        for i in range(5):
            for j in range(i + 1):
                overall = when_changed = 0.0
                for row in range(n):
                    overall += weights[0, row] * (terms[i, row] * terms[j, row])
                    when_changed += weights[1, row] * (terms[i, row] * terms[j, row])
                sums[0, i, j] = sums[0, j, i] = overall
                sums[1, i, j] = sums[1, j, i] = when_changed
        changes[d] += count
        kept = np.exp(-count / min(MEMORY, changes[d] / 2 + 1))
        squares[d] = kept**2 * squares[d] + square
        for kind, i, j in np.ndindex(2, 5, 5):
            moments[kind, d, i, j] = kept * moments[kind, d, i, j] + sums[kind, i, j]


def _r_squared(moments: Array) -> Array:
    """The share of the change that is foreseen, of what a line through the feature's own value leaves.

    The model may foresee it, or the previous change may: a position whose velocity is hidden is no noise.
    """
    left = moments
    for term in (ONE, VALUE):
        pivot = left[..., term, term] + 1e-9 * moments[..., term, term] + 1e-300
        left = left - left[..., term, None] * (left[..., None, term, :] / pivot[..., None, None])
    variance = left.diagonal(axis1=-2, axis2=-1)
    shares = left[..., CHANGE].clip(0) ** 2 / (variance * variance[..., CHANGE, None]).clip(1e-300)
    share = shares[..., [EXPECTED, PREVIOUS]].max(-1).clip(max=1)
    # If the line leaves next to nothing, as for a clock, there is no noise to speak of.
    return np.where(variance[..., CHANGE] > 0.02 * moments[..., CHANGE, CHANGE], share, 1.0)


def _autocorrelation(moments: Array) -> Array:
    """The slope of a feature's next value on its present one: 0 if it is drawn afresh."""
    mean = moments[:, ONE] / moments[:, ONE, :1].clip(1e-300)
    centred = moments[:, VALUE] - moments[:, ONE, VALUE, None] * mean
    return 1 + centred[:, CHANGE] / centred[:, VALUE].clip(1e-300)


class NoiseMask(Stateful):
    """Masks a feature when, where its AU is high, the model's mean explains next to nothing of its change.

    High AU alone is no proof: what is unlearned or out of sight has it too. An agent farms any leak, so a
    verdict holds everywhere, save for changes that the noise cannot make: see `FeatureStats`.

    Attributes:
        noisy: Which features are noise.
        masked: The same, unless that would leave nothing to explore.
        hidden: What EU leaves out: the masked features, and early on those that look like noise.
        changes: How often each has changed.
        stats: What is usual for each.
    """

    state_keys = (
        "noisy",
        "masked",
        "hidden",
        "changes",
        "stats",
        "squares",
        "failed_tests",
        "moments",
        "previous",
        "origin",
    )

    UPDATE_EVERY = 1024
    """The steps between tests, or twice those during the warm-up."""
    EVIDENCE = 80
    """The effective number of changes that a verdict needs."""
    WARMUP = 6144
    """For this many steps suspicion hides a feature, as an agent's first updates shape where it goes."""
    FAILED_TESTS = 8
    """A suspect is masked after this many tests at which it was plainly drawn afresh and unexplained."""

    def __init__(self, names: Sequence[str], protected: Array) -> None:
        self.names, self.protected = tuple(names), protected
        self.noisy, self.masked, self.hidden = np.zeros((3, len(names)), bool)
        self.changes = np.zeros(len(names))
        self.stats = FeatureStats(len(names))
        self.squares, self.failed_tests = np.zeros((2, len(names)))
        self.moments = np.zeros((2, len(names), 5, 5))
        self.previous = np.zeros((0, len(names)), np.float32)
        self.origin = np.zeros(len(names))  # taken off the values, or a large offset would cost precision

    @property
    def warming_up(self) -> bool:
        return self.stats.seen < self.WARMUP

    @property
    def judged(self) -> Array:
        """Which features have the evidence that a verdict needs."""
        return self._evidence() >= self.EVIDENCE

    def _evidence(self) -> Array:
        # A few large surprises, such as a first collision, can outweigh all else. They prove nothing.
        return self.moments[0, :, CHANGE, CHANGE] ** 2 / self.squares.clip(1e-300)

    def observe(self, batch: Transitions, expected: Array, aleatoric: Array) -> None:
        """Weighs the changes that happened against those that the model expected, with their AU."""
        if not len(self.previous):
            self.origin[:] = batch.obs[0]
        if (new_envs := batch.env.max() + 1 - len(self.previous)) > 0:
            self.previous = np.pad(self.previous, ((0, new_envs), (0, 0)))
        terms = batch.obs - self.origin, batch.next_obs - batch.obs, expected, aleatoric
        _accumulate(self.moments, self.changes, self.squares, self.previous, batch.env, *terms)
        self.stats.observe(batch)

    def update(self) -> bool:
        """Sets and lifts masks on the evidence so far. Returns whether EU now sees other features."""
        suspect, noise = (flags & ~self.protected for flags in self._test())
        masked = noise & self.changes[~noise].any()
        hidden = masked | (suspect & self.warming_up & self.changes[~(noise | suspect)].any())
        for feature in np.flatnonzero(masked != self.masked):
            logger.info("%s %s", "masked" if masked[feature] else "unmasked", self.names[feature])
        changed = (noise != self.noisy).any() or (hidden != self.hidden).any()
        self.noisy, self.masked, self.hidden = noise, masked, hidden
        jumps = np.sqrt(self.moments[1, :, CHANGE, CHANGE] / self.moments[1, :, ONE, ONE].clip(1e-300))
        self.stats.set_jumps(jumps * masked)
        return bool(changed)

    def protect(self, protected: Array) -> bool:
        """Sets the features that are never masked. Returns whether EU now sees other features."""
        self.protected = protected
        return bool(((self.noisy | self.hidden) & protected).any()) and self.update()

    def _test(self) -> tuple[Array, Array]:
        """Which features look like noise, and which are."""
        (overall, when_changed), autocorrelation = _r_squared(self.moments), _autocorrelation(self.moments[1])
        evidence = self._evidence()
        # A TV that switches on and off is partly foreseen. It shows in that the model knows when the
        # feature will change, but not to what.
        au_share_when_changed = self.moments[1, :, ONE, ONE] / self.moments[0, :, ONE, ONE].clip(1e-300)
        timing_known = (when_changed < 0.1) & (au_share_when_changed > 0.68 + 1.5 * when_changed)
        uncorrelated, low_r2 = autocorrelation < 0.25, (overall < 0.004) & (self.changes >= MEMORY)
        # Any one of the three signs fits a feature that is merely unlearned too.
        to_mask = (timing_known & uncorrelated) | (low_r2 & (timing_known | uncorrelated))
        # A feature of few values, such as a cell of a view, flips: it carries over less than nothing.
        suspect = (abs(autocorrelation) < 0.25) & (when_changed < 0.1) & (evidence >= self.EVIDENCE / 8)
        self.failed_tests = suspect * (
            self.failed_tests + ((abs(autocorrelation) < 0.1) & (when_changed < 0.03))
        )
        to_mask |= self.failed_tests >= self.FAILED_TESTS
        # Lifting takes clear evidence, or the mask would flicker, and go as soon as the agent left the TV.
        to_lift = (overall > 0.5) | ((when_changed > 0.3) & (overall > 0.04))
        return suspect, np.where(evidence >= self.EVIDENCE, to_mask | (self.noisy & ~to_lift), self.noisy)

    def bands(self, centre: Array | float) -> tuple[Array, Array]:
        """The range of each hidden feature's noise, and `centre` twice for the others."""
        middle, reach = np.where(self.hidden, self.stats.middle, centre), self.hidden * self.stats.reach
        return middle - reach, middle + reach

    def apply(self, features: Array) -> Array:
        """`features` with each hidden one held still, except for how far it lies outside its noise."""
        low, high = self.bands(0.0)
        return (features - features.clip(low, high) + (low + high) / 2).astype(features.dtype)
