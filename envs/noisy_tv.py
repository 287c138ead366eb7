"""A wrapper that adds a TV to any environment."""

from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from .checks import check_integer
from .tv import TV, Screen

MAX_BUTTONS = 1024
TV_STREAM = 0x7E1E  # keeps the TV's random numbers apart from those of an inner env with the same seed


class NoisyTV(gym.Wrapper[NDArray[Any], Any, NDArray[Any], Any], gym.utils.RecordConstructorArgs):
    """Adds a `TV` to an environment whose observations are vectors or images.

    A vector gains `tv_channels` features at its end. An image gains a strip below it, an eighth of its
    height, so nothing is covered. An image's smallest end axis is taken to hold its colours.

    A remote adds `buttons` discrete actions after the others, or one last Box dimension that presses it when
    above 0. During a press the inner environment steps with `idle_action`, so its clock and rewards go on.
    `info["at_tv"]` tells whether the agent pressed the remote or is in the region.

    Args:
        env: The environment to wrap.
        tv: The kind of `TV`.
        tv_channels: The number of TV channels.
        tv_noise: The distribution of the TV's noise.
        region: For `tv="region"`, whether the TV is on, as a function of the inner observation.
        buttons: The number of discrete actions that press the remote.
        idle_action: By default the middle discrete action, or the Box action nearest to zero.
        brightest: The largest pixel value on the TV. By default the image space's upper bound.

    Example:
        >>> env = NoisyTV(gym.make("MountainCar-v0"), tv="remote")
        >>> env.observation_space.shape, int(env.action_space.n)
        ((10,), 4)
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        tv: str = "remote",
        *,
        tv_channels: int = 8,
        tv_noise: str = "uniform",
        region: Callable[[NDArray[Any]], bool] | None = None,
        buttons: int = 1,
        idle_action: Any = None,
        brightest: float | None = None,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self,
            tv=tv,
            tv_channels=tv_channels,
            tv_noise=tv_noise,
            region=region,
            buttons=buttons,
            idle_action=idle_action,
            brightest=brightest,
        )
        gym.Wrapper.__init__(self, env)
        self.tv = TV(tv, tv_channels, tv_noise)
        if tv == "region" and not callable(region):
            raise ValueError(f"tv='region' needs region=, a function of the observation, got {region!r}")
        self._region = region if tv == "region" else None
        self._rng = np.random.default_rng()
        self._display = _Display(env.observation_space, self.tv, brightest)
        self.observation_space = self._display.space
        self._remote = _Remote(env.action_space, buttons, idle_action) if self.tv.has_remote else None
        if self._remote:
            self.action_space = self._remote.space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        """Reset the inner environment and the TV; `seed` seeds both."""
        observation, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._rng = np.random.default_rng([seed, TV_STREAM])
        in_region = self._in_region(observation)
        self.tv.reset(self._rng, in_region)
        at_tv = in_region or info.get("at_tv", False)
        return self._display.add_picture(observation), {**info, "at_tv": at_tv}

    def step(self, action: Any) -> tuple[NDArray[Any], SupportsFloat, bool, bool, dict[str, Any]]:
        """Step the inner environment and the TV."""
        action, pressed = self._remote.split(action) if self._remote else (action, False)
        observation, reward, terminated, truncated, info = self.env.step(action)
        at_tv = self.tv.step(self._rng, self._in_region(observation), pressed) or info.get("at_tv", False)
        return self._display.add_picture(observation), reward, terminated, truncated, {**info, "at_tv": at_tv}

    def _in_region(self, observation: NDArray[Any]) -> bool:
        return self._region is not None and bool(self._region(observation))


def has_colours_first(image: spaces.Box) -> bool:
    """Whether the first axis, as the smaller of the two ends, holds the colours."""
    return len(image.shape) == 3 and image.shape[0] < image.shape[2]


def brightest_pixel(image: spaces.Box) -> float:
    """The upper bound of an image, or 1 if it has none that is positive."""
    upper = float(image.high.max())
    return upper if 0 < upper < np.inf else 1.0


class _Display:
    """Joins a TV's picture to the observations of a space."""

    def __init__(self, inner: spaces.Space[Any], tv: TV, brightest: float | None) -> None:
        if not isinstance(inner, spaces.Box) or not 1 <= len(inner.shape) <= 3:
            raise ValueError(
                f"NoisyTV needs vector or image observations, got {inner}; "
                "flatten them or pick one part first, for example with FlattenObservation"
            )
        self._tv = tv
        self._screen: Screen | None = None
        self._colours_first = has_colours_first(inner)
        self._axis = int(self._colours_first)
        self._dtype = np.dtype(inner.dtype)
        if len(inner.shape) == 1:
            self._dtype = np.result_type(inner.dtype, np.float32)
            low, high = np.full(tv.channels, tv.low), np.full(tv.channels, tv.high)
        else:
            low, high = self._add_screen(inner, brightest)
        self.space = spaces.Box(
            self._join(inner.low, low), self._join(inner.high, high), dtype=self._dtype.type
        )

    def add_picture(self, observation: NDArray[Any]) -> NDArray[Any]:
        if self._screen is None:
            return self._join(observation, self._tv.picture)
        pixels = self._screen.pixels(self._tv.picture, self._dtype)
        return self._join(
            observation, pixels.transpose(2, 0, 1) if self._colours_first else pixels.reshape(self._strip)
        )

    def _add_screen(self, inner: spaces.Box, brightest: float | None) -> tuple[NDArray[Any], NDArray[Any]]:
        """Set up the strip below an image, and return its bounds."""
        upper = float(inner.high.max())
        brightest = brightest_pixel(inner) if brightest is None else brightest
        if not 0 < brightest <= max(upper, 1):
            raise ValueError(f"brightest must be above 0 and at most {max(upper, 1)}, got {brightest!r}")
        self._strip = list(inner.shape)
        self._strip[self._axis] = max(inner.shape[self._axis] // 8, 1)
        height, width, colours = (*self._strip[self._axis :], *self._strip[: self._axis], 1)[:3]
        self._screen = Screen(self._tv, (height, width, colours), brightest)
        return np.zeros(self._strip), np.full(self._strip, max(upper, brightest))

    def _join(self, inner: NDArray[Any], extra: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate((inner, extra), self._axis, dtype=self._dtype, casting="unsafe")


class _Remote:
    """Adds the remote to an action space, and takes it out of the actions again."""

    def __init__(self, inner: spaces.Space[Any], buttons: int, idle_action: Any) -> None:
        check_integer("buttons", buttons, 1, MAX_BUTTONS)
        self.space: spaces.Space[Any]
        self._first_button: int | None = None
        idle: Any
        if isinstance(inner, spaces.Discrete):
            self.space = spaces.Discrete(inner.n + buttons, start=inner.start)
            self._first_button = int(inner.start + inner.n)
            idle = int(inner.start + inner.n // 2) if idle_action is None else idle_action
        elif isinstance(inner, spaces.Box) and len(inner.shape) == 1:
            low, high = np.append(inner.low, -1), np.append(inner.high, 1)
            self.space = spaces.Box(low.astype(inner.dtype), high.astype(inner.dtype), dtype=inner.dtype.type)
            idle = np.asarray(
                np.clip(0, inner.low, inner.high) if idle_action is None else idle_action, inner.dtype
            )
        else:
            raise ValueError(f"a remote needs Discrete or one-dimensional Box actions, got {inner}")
        if not inner.contains(idle):
            raise ValueError(f"idle_action must lie in {inner}, got {idle_action!r}")
        self._idle = idle

    def split(self, action: Any) -> tuple[Any, bool]:
        """Return the inner environment's action, and whether the remote is pressed."""
        if self._first_button is not None:
            return (self._idle, True) if action >= self._first_button else (action, False)
        return (self._idle.copy(), True) if action[-1] > 0 else (action[:-1], False)
