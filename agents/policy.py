"""Policy inputs that let a small network notice rare features and tell nearby places apart."""

from typing import Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from ..curiosity.common.arrays import Array
from ..curiosity.world_model.metric import steered_directions


def _drives(values: Array, change: Array) -> bool:
    """Whether `values` set how fast some feature changes, as velocities do. Cells on those slow learning."""
    sizes, speeds = abs(values - values.mean(0)), abs(change)
    sizes -= sizes.mean(0)
    return bool(((sizes @ np.linalg.lstsq(sizes, speeds)[0]).var(0) > 0.1 * speeds.var(0)).any())


class StandardFeatures(BaseFeaturesExtractor):
    """The flat observation, standardised over all batches trained on. Acting and evaluating change nothing.

    A feature that rarely changes, such as a key in hand, then stands out when it does.
    """

    CLIP = 10.0
    batches: Tensor
    mean: Tensor
    variance: Tensor
    # SB3 copies buffers whose names hold "running_" to its target networks.
    running_centre: Tensor
    running_scale: Tensor

    def __init__(self, observation_space: spaces.Space, extra: int = 0) -> None:
        size = spaces.flatdim(observation_space)
        super().__init__(observation_space, size + extra)
        self.register_buffer("batches", torch.zeros((), dtype=torch.long))
        for name in "mean", "variance", "running_centre":
            self.register_buffer(name, torch.zeros(size))
        self.register_buffer("running_scale", torch.ones(size))

    def forward(self, observations: Tensor | dict[str, Tensor]) -> Tensor:
        if isinstance(observations, dict):
            parts = [observations[key] for key in sorted(observations, key=str)]
            observations = torch.cat([part.reshape(part.shape[0], -1) for part in parts], 1)
        flat = observations.flatten(1)
        if self.training and torch.is_grad_enabled():
            self.batches += 1
            rate, deviation = 1 / self.batches, flat.detach() - self.mean
            shift = rate * deviation.mean(0)
            self.mean += shift
            self.variance.lerp_(deviation.square().mean(0), rate).sub_(shift.square())
        return ((flat - self.running_centre) * self.running_scale).clamp(-self.CLIP, self.CLIP)

    def train(self, mode: bool = True) -> Self:
        """New statistics take effect after a round of training. Within one, they would upset PPO's ratios."""
        if self.training and not mode and self.batches:
            self.running_centre.copy_(self.mean)
            self.running_scale.copy_((self.variance.clamp(min=0) + 1e-10 * self.mean**2 + 1e-16).rsqrt())
        return super().train(mode)


class PlaceFeatures(StandardFeatures):
    """The standardised observation, and place cells over the features that move smoothly.

    On coordinates alone, what a small network learns in one room spills into all others. A place cell fires
    near its centre only. Noise would scramble the cells, so they stay silent while the first observations
    show which features move in small steps, and are then fixed. That takes an on-policy learner, whose one
    extractor sees each env's observations in order. Where none or too many are smooth, see `follow`.
    """

    CELLS = 256
    GAIN = 5.0
    WATCH = 2000
    MAX_SMOOTH = 6
    MAX_STEERED = 3
    middle: Tensor
    places: Tensor
    bias: Tensor
    gain: Tensor
    emphasis: Tensor
    watching: Tensor

    def __init__(self, observation_space: spaces.Box) -> None:
        super().__init__(observation_space, extra=self.CELLS)
        self.bounds = observation_space.low.ravel(), observation_space.high.ravel()
        self.register_buffer("middle", torch.zeros(len(self.mean)))
        self.register_buffer("places", torch.zeros(len(self.mean), self.CELLS))
        self.register_buffer("bias", torch.zeros(self.CELLS))
        self.register_buffer("gain", torch.zeros(()))
        self.register_buffer("emphasis", torch.full((len(self.mean),), 0.5))
        self.register_buffer("watching", torch.tensor(True))
        self.watched: list[Tensor] = []
        self.collecting = False  # set by the learner while it takes the steps of a rollout

    def forward(self, observations: Tensor) -> Tensor:  # type: ignore[override]
        flat = observations.flatten(1)
        if self.collecting and self.watching:
            self._watch(flat, self.watched)
        # Minus the squared distances, relative to the nearest cell's. The floor keeps clear of denormals.
        nearness = torch.addmm(self.bias, flat - self.middle, self.places)
        cells = (nearness - nearness.amax(1, keepdim=True)).clamp_(min=-10).exp_()
        return torch.cat([super().forward(flat) * self.emphasis, self.gain * cells], 1)

    def start_blank(self, policy: nn.Module) -> None:
        """Zeroes the weights that read the cells. Random ones would give unvisited places random values."""
        for layer in policy.modules():
            if isinstance(layer, nn.Linear) and layer.in_features == self.features_dim:
                nn.init.zeros_(layer.weight[:, -self.CELLS :])

    def _watch(self, flat: Tensor, watched: list[Tensor]) -> None:
        if not watched or flat.shape == watched[0].shape:
            watched.append(flat.detach().cpu().clone())
        if len(watched) >= max(16, self.WATCH / len(watched[0])):
            self._place(torch.stack(watched))
            self.watching.fill_(False)
            watched.clear()

    def _place(self, path: Tensor) -> None:
        """Spreads the cells over the smooth features of a `(steps, envs, features)` path."""
        steps = path.diff(dim=0).flatten(0, 1).abs()
        values = path[1:].flatten(0, 1).where(steps > 0, torch.nan)
        step = steps.where(steps > 0, torch.nan).nanquantile(0.75, dim=0)
        smooth = step < (values - values.nanmean(0)).square().nanmean(0).sqrt()
        if not 0 < smooth.sum() <= self.MAX_SMOOTH:
            return
        low, high = (torch.tensor(bound).float() for bound in self.bounds)
        # Bounds are often infinite or far too wide, and `VecNormalize` leaves them in the old units.
        tight = (high - low < 1000 * step) & ((low <= path) & (path <= high)).all(0).all(0)
        reach = torch.where(tight, (high - low) / 2, 25 * step)[smooth]
        self.middle.copy_(torch.where(tight, (high + low) / 2, path.mean((0, 1))))
        self._spread(torch.eye(len(smooth))[:, smooth], reach)
        self.emphasis[smooth] = self.GAIN / 2  # so that a heading carries on into cells never trained

    def follow(self, obs: Array, action: Array, change: Array) -> None:
        """Spreads the cells along what the actions steer, if that is a position: a few sums of features."""
        axes = steered_directions(obs, action, change, abs(change).sum(0) > 0)
        if not 0 < axes.shape[1] <= self.MAX_STEERED or _drives(obs @ axes, change):
            return
        low, high = (bound.astype(float).clip(-1e30, 1e30) for bound in self.bounds)
        true = ((low <= obs) & (obs <= high)).all(0)
        corners = np.where(true, [low, high], [[-1e30], [1e30]])[..., None] * axes
        start, moves = (obs @ axes).mean(0), change @ axes
        stride = 50 * np.maximum(np.quantile(abs(moves), 0.75, axis=0), moves.std(0))  # most may be 0
        least = np.maximum(corners.min(0).sum(0), start - stride)
        most = np.minimum(corners.max(0).sum(0), start + stride)
        self.middle.copy_(
            torch.tensor(obs.mean(0) + ((least + most) / 2 - start) @ np.linalg.pinv(axes)).float()
        )
        self._spread(torch.tensor(axes).float(), torch.tensor((most - least) / 2).float())

    def _spread(self, axes: Tensor, reach: Tensor) -> None:
        """Fills the box that extends from `middle` by `reach` along each column of `axes`."""
        centres = 2 * torch.quasirandom.SobolEngine(len(reach)).draw(self.CELLS) - 1
        sharpness = (self.CELLS ** (1 / len(reach)) / 2) ** 2
        self.places.copy_(axes @ (2 * sharpness * centres / reach).T)
        self.bias.copy_(-sharpness * centres.square().sum(1))
        self.gain.fill_(self.GAIN)
