"""The TVs that the room and the `NoisyTV` wrapper share."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .checks import check_choice, check_integer

Picture = NDArray[np.float64]

TVS = (
    "none", "region", "remote", "flash", "static", "two-mode", "learnable", "drift", "clock", "balls",
    "stations",
)  # fmt: skip
# The normal noise is cut at six standard deviations, so that every observation space has bounds.
NOISE_BOUNDS = {"uniform": (-1.0, 1.0), "normal": (-2.0, 4.0), "two-mode": (-1.0, 1.0)}
OWN_BOUNDS = dict.fromkeys(("learnable", "drift", "balls"), (-1.0, 1.0))
OWN_BOUNDS |= dict.fromkeys(("clock", "stations"), (0.0, 1.0))
MAX_CHANNELS = 65_536
DRIFT_STEP = 0.05
CLOCK_PERIOD = 1000
BALL_SPEEDS = 0.02, 0.06


class TV:
    """A source of distraction: a picture of `channels` numbers, all 0 while the TV is off.

    Args:
        kind: When the picture changes, and how.
            `"none"`: never on.
            `"region"`: fresh noise on each step inside a region.
            `"remote"`: fresh noise on each press; the picture stays.
            `"flash"`: fresh noise on each press; off on the next step.
            `"static"`: fresh noise on every step.
            `"two-mode"`: static with two-mode noise.
            `"learnable"`: a chaotic but deterministic function of the previous picture.
            `"drift"`: a slow random walk in each channel.
            `"clock"`: the episode's time. Channel k, from 1, runs from 0 to 1 k times in 1,000 steps.
            `"balls"`: coordinates that bounce between -1 and 1, with a random start and speed.
            `"stations"`: each press picks one channel at random, one-hot; the picture stays.
        channels: The picture's size.
        noise: `"uniform"` on [-1, 1], `"normal"` with mean 1 and standard deviation 0.5, or `"two-mode"`,
            uniform within 0.1 of -0.9 or 0.9.
    """

    def __init__(self, kind: str, channels: int, noise: str) -> None:
        check_choice("tv", kind, TVS)
        check_integer("tv_channels", channels, 1, MAX_CHANNELS)
        check_choice("tv_noise", noise, NOISE_BOUNDS)
        self.kind, self.channels = kind, channels
        self.noise = "two-mode" if kind == "two-mode" else noise
        self.low, self.high = OWN_BOUNDS.get(kind, NOISE_BOUNDS[self.noise])
        self.has_remote = kind in ("remote", "flash", "stations")
        self._off = np.zeros(channels)
        self._frequencies = np.linspace(1, 2.5, channels) * (-1) ** np.arange(channels)
        self._velocity, self._time = self._off, 0
        self.picture: Picture = self._off

    def reset(self, rng: np.random.Generator, in_region: bool) -> None:
        """Show the first picture of an episode."""
        self.picture, self._time = self._off, 0
        if self.kind == "learnable":
            self.picture = self._deterministic_picture(math.cos(math.pi * rng.random()))
        elif self.kind == "drift":
            self.picture = rng.uniform(-1, 1, self.channels)
        elif self.kind == "balls":
            self.picture = rng.uniform(-1, 1, self.channels)
            self._velocity = rng.uniform(*BALL_SPEEDS, self.channels) * rng.choice((-1, 1), self.channels)
        elif self.kind != "clock":
            self.step(rng, in_region, pressed=False)

    def step(self, rng: np.random.Generator, in_region: bool, pressed: bool) -> bool:
        """Show the next picture, and return whether the agent chose to watch it."""
        kind = self.kind
        watching = pressed or (in_region and kind == "region")
        if watching or kind in ("static", "two-mode"):
            self.picture = self._draw(rng)
        elif kind == "learnable":
            # The logistic map: successive values are uncorrelated, yet each fixes the next.
            self.picture = self._deterministic_picture(1 - 2 * self.picture[0] ** 2)
        elif kind == "drift":
            self.picture = _reflect(self.picture + rng.normal(0, DRIFT_STEP, self.channels))
        elif kind == "balls":
            moved = self.picture + self._velocity
            self.picture = _reflect(moved)
            self._velocity = np.where(np.abs(moved) > 1, -self._velocity, self._velocity)
        elif kind == "clock":
            self._time += 1
            self.picture = self._time * np.arange(1, self.channels + 1) % CLOCK_PERIOD / CLOCK_PERIOD
        elif kind not in ("remote", "stations"):
            self.picture = self._off
        return watching

    def _draw(self, rng: np.random.Generator) -> Picture:
        if self.kind == "stations":
            return (np.arange(self.channels) == rng.integers(self.channels)).astype(float)
        if self.noise == "normal":
            return np.minimum(np.maximum(rng.normal(1, 0.5, self.channels), self.low), self.high)
        uniform = rng.uniform(-1, 1, self.channels)
        return uniform if self.noise == "uniform" else 0.2 * uniform + np.copysign(0.8, uniform)

    def _deterministic_picture(self, state: float) -> Picture:
        """Show the state itself in channel 0, and odd functions of it, uncorrelated in time, in the rest."""
        picture = np.sin(self._frequencies * state)
        picture[0] = state
        return picture


def _reflect(values: Picture) -> Picture:
    return 2 * values.clip(-1, 1) - values


class Screen:
    """Shows a TV's picture on a patch of an image, as one vertical bar a channel.

    Args:
        tv: The TV to show.
        shape: The patch's `(height, width, colours)`.
        brightest: The pixel value of the picture's upper bound. Its lower bound is 0.
    """

    def __init__(self, tv: TV, shape: tuple[int, int, int], brightest: float) -> None:
        height, width, colours = shape
        size = height * width * colours
        check_integer(f"tv_channels on a screen of shape {shape}", tv.channels, 1, size)
        self._low = tv.low
        self._gain = brightest / (tv.high - tv.low)
        by_column = (np.arange(size) * tv.channels // size).reshape(width, height, colours)
        self._channel = by_column.swapaxes(0, 1).copy()

    def pixels(self, picture: Picture, dtype: np.dtype[Any]) -> NDArray[Any]:
        """Return the patch that shows `picture`."""
        levels = (picture - self._low) * self._gain
        return (levels if dtype.kind == "f" else levels.round()).astype(dtype).take(self._channel)
