"""Policy inputs that let a small network treat nearby places differently."""

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor

K = dict(cells=256, gain=10.0, sharp=1.0, raw=1.0)


class ScaledFeatures(BaseFeaturesExtractor):
    """The observation, with each bounded feature scaled to [-1, 1]."""

    centre: Tensor
    radius: Tensor

    def __init__(self, observation_space: spaces.Box, extra: int = 0) -> None:
        low, high = (
            torch.tensor(end).flatten().double() for end in (observation_space.low, observation_space.high)
        )
        super().__init__(observation_space, len(low) + extra)
        self.bounded = (high - low < 1e5) & (high > low)
        self.register_buffer("centre", torch.where(self.bounded, (high + low) / 2, 0).float())
        self.register_buffer("radius", torch.where(self.bounded, (high - low) / 2, 1).float())

    def forward(self, observations: Tensor) -> Tensor:
        return (observations.flatten(1) - self.centre) / self.radius


class PlaceFeatures(ScaledFeatures):
    """The observation scaled to its bounds, and place cells over the features that move smoothly.

    On raw coordinates, what a small network learns in one room spills into all others. A place cell fires
    near its centre only. Noise would scramble the cells, so they stay silent while the first observations
    show which features move in small steps, and are then fixed. That takes an on-policy learner, whose one
    extractor sees each env's observations in order.
    """

    WATCH = 2000
    MAX_SMOOTH = 6
    places: Tensor
    bias: Tensor
    gain: Tensor

    def __init__(self, observation_space: spaces.Box) -> None:
        super().__init__(observation_space, extra=K["cells"])
        self.register_buffer("places", torch.zeros(K["cells"], len(self.centre)))
        self.register_buffer("bias", torch.zeros(K["cells"]))
        self.register_buffer("gain", torch.zeros(()))
        self.watched: list[Tensor] | None = []

    def forward(self, observations: Tensor) -> Tensor:
        scaled = super().forward(observations)
        if self.watched is not None and not self.training:
            self._watch(scaled, self.watched)
        # Minus the squared distances, relative to the nearest cell's. The floor keeps clear of denormals.
        nearness = torch.addmm(self.bias, scaled, self.places.T)
        cells = (nearness - nearness.amax(1, keepdim=True)).clamp_min(-10).exp()
        return torch.cat([scaled * K["raw"], self.gain * cells], 1)

    def _watch(self, scaled: Tensor, watched: list[Tensor]) -> None:
        if not watched or scaled.shape == watched[0].shape:
            watched.append(scaled.detach().cpu())
        if self.gain:  # loaded from a file
            self.watched = None
        elif len(watched) >= max(16, self.WATCH / len(watched[0])):
            self._place(torch.stack(watched))
            self.watched = None

    def _place(self, path: Tensor) -> None:
        """Spreads the cells over the smooth features of a `(steps, envs, features)` path."""
        steps = path.diff(dim=0).flatten(0, 1).abs()
        values = path[1:].flatten(0, 1).where(steps > 0, torch.nan)
        step = steps.where(steps > 0, torch.nan).nanquantile(0.75, dim=0)
        middle = values.nanmean(0)
        smooth = step < (values - middle).square().nanmean(0).sqrt()
        dimensions = int(smooth.sum())
        if not 0 < dimensions <= self.MAX_SMOOTH:
            return
        tight = (self.bounded & (step > 1e-3))[smooth]
        middle, reach = middle[smooth].where(~tight, 0), (25 * step[smooth]).where(~tight, 1)
        cells = len(self.bias)
        centres = middle + reach * (2 * torch.quasirandom.SobolEngine(dimensions).draw(cells) - 1)
        sharpness = K["sharp"] * (cells ** (1 / dimensions) / (2 * reach)) ** 2
        self.places[:, smooth] = (2 * sharpness * centres).to(self.places)
        self.bias.copy_(-(sharpness * centres**2).sum(1))
        self.gain.fill_(K["gain"])
