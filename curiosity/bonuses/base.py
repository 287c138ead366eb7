"""What the published bonuses share: standardised inputs, a window of transitions and a training loop."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from ..common.arrays import Array
from ..common.compiled import jit
from ..common.moments import Moments
from ..common.networks import Adam, ImageNetwork, Network
from ..common.outliers import glitches
from ..common.validation import Count, Plural, Positive, check
from ..encoding.problem import Problem
from ..transitions import TransitionBuffer, Transitions
from .bonus import ConfigurableBonus


@jit(fastmath=True)
def squared_error(guess: Array, truth: Array) -> Array:
    """Each row's mean squared difference."""
    errors = np.empty(len(guess))
    for row in range(len(guess)):
        total = np.float32(0)
        for i in range(guess.shape[1]):
            total += (guess[row, i] - truth[row, i]) ** 2
        errors[row] = total / guess.shape[1]
    return errors


def spread_biases(network: Network) -> Network:
    """Widens a new network's first biases to +-2, so that its ReLUs bend all over the standardised inputs.

    With the usual small biases, all bend near the mean, and a far state is just a multiple of a near one.
    """
    weight, bias = network.layers[0]
    with torch.no_grad():
        bias.mul_(math.sqrt(2 * weight.shape[-2]))
    return network


@dataclass(eq=False, kw_only=True)
class WindowBonus(ConfigurableBonus):
    """A bonus that keeps the latest transitions, and the statistics of all observations.

    Args:
        memory: How many transitions it keeps.
        hidden: The width of its networks' hidden layers.
        latent: The size of its embeddings.
    """

    state_keys: ClassVar[tuple[str, ...]] = ("rng", "observations", "window")

    memory: Count = 4096
    hidden: Count = 64
    latent: Count = 32

    def setup(self, problem: Problem) -> None:
        super().setup(problem)
        self.rng = problem.rng
        self.observations = Moments(problem.obs_size)
        self.window = TransitionBuffer(self.memory, problem.obs_size, problem.action_size)
        self.build()

    @abstractmethod
    def build(self) -> None:
        """Makes the networks."""

    def network(self, inputs: int, outputs: int, members: int | None = None) -> Network:
        """A new network with one hidden layer."""
        return Network((inputs, self.hidden, outputs), self.rng, members).to(self.problem.device)

    def observation_network(self, inputs: int, outputs: int, members: int | None = None) -> Network:
        """The same for rows that begin as `standardize` gives them. `inputs` leaves out their pixels."""
        if not (self.uses_pixels and (shapes := self.problem.observations.images.shapes)):
            return self.network(inputs, outputs, members)
        return ImageNetwork(shapes, (inputs, self.hidden, outputs), self.rng, members).to(self.problem.device)

    def new_encoder(self) -> Network:
        """A new network from standardised observations to embeddings."""
        return self.observation_network(self.problem.obs_size, self.latent)

    def standardize(self, obs: Array, moments: Moments | None = None) -> Array:
        """A batch's `before` or `after` as a network's input, by the statistics of all observations."""
        moments, images = moments or self.observations, self.problem.observations.images
        return (
            images.standardize(obs, moments)
            if images.shapes and self.uses_pixels
            else moments.standardize(obs)
        )

    def observe(self, batch: Transitions) -> None:
        """Takes new transitions into the statistics."""
        self.observations.update(batch.next_obs)

    def take_in(self, batch: Transitions) -> None:
        """Gives new transitions to the statistics, except for glitches, and to the window."""
        self.observe(batch[~faulty] if (faulty := glitches(batch)).any() else batch)
        self.remember(batch[-self.memory :])

    def remember(self, batch: Transitions) -> Array:
        """Adds at most `memory` transitions to the window, and returns their rows in it."""
        self.window.add(batch)
        return np.arange(self.window.added - len(batch), self.window.added) % self.memory

    def recall(self, history: Transitions) -> None:
        self.window.added = 0
        self.remember(history[-self.memory :])


@dataclass(eq=False, kw_only=True)
class NetworkBonus(WindowBonus):
    """A bonus whose networks learn by Adam, on random batches from the window.

    A subclass makes its networks in `build`, and defines `losses` and `score`.

    Args:
        learning_rate: Adam's.
        batch_size: The transitions in one gradient step.
        replay_ratio: Transitions trained on for each new one. Every update takes at least one step.
    """

    state_keys: ClassVar[tuple[str, ...]] = ("actions", "optimizer")

    learning_rate: Positive = 1e-3
    batch_size: Count = 128
    replay_ratio: Positive = 0.5

    def setup(self, problem: Problem) -> None:
        self.actions = Moments(problem.action_size)
        super().setup(problem)
        networks = [part for part in vars(self).values() if isinstance(part, torch.nn.Module)]
        weights = torch.nn.ModuleList(networks).parameters()
        self.optimizer = Adam(weights, self.learning_rate)

    @abstractmethod
    def losses(self, batch: Transitions) -> dict[str, Tensor]:
        """The named terms whose sum is minimised."""

    def inputs(self, state: Array, batch: Transitions) -> Array:
        """`state`, joined with the standardised actions."""
        return np.concatenate((state, self.actions.standardize(batch.action)), axis=1)

    def new_ensemble(self, inputs: int, outputs: int, members: int) -> Network:
        """New networks that can disagree."""
        return self.network(inputs, outputs, check("members", members, Plural))

    def bootstrap(self, n: int, members: int) -> Array:
        """For each member of an ensemble, half of `n` rows, drawn with replacement."""
        return self.rng.integers(n, size=(members, (n + 1) // 2))

    def observe(self, batch: Transitions) -> None:
        super().observe(batch)
        self.actions.update(batch.action)

    def update(self, batch: Transitions) -> Mapping[str, float]:
        self.take_in(batch)
        for _ in range(max(1, round(self.replay_ratio * len(batch) / self.batch_size))):
            losses = self._sampled_losses()
            self.optimizer.step(list(losses.values()))
        return {name: loss.item() for name, loss in losses.items()}

    def _sampled_losses(self) -> dict[str, Tensor]:
        return self.losses(self.window.sample(self.batch_size, self.rng))
