"""What `make_agent` adds to SB3's algorithms, so that only `learn` changes an agent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.noise import VectorizedActionNoise
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecTransposeImage

from ..policy import PlaceFeatures
from .networks import mixes_layouts


class EvalModeOutsideTraining(BaseAlgorithm):
    """SB3 leaves the policy in training mode, in which any call of it would move the inputs' statistics."""

    def train(self, *args: Any, **kwargs: Any) -> None:
        try:
            super().train(*args, **kwargs)  # type: ignore[misc]
        finally:
            self.policy.set_training_mode(False)

    @classmethod
    def load(cls, *args: Any, **kwargs: Any) -> Self:
        model = super().load(*args, **kwargs)
        model.policy.set_training_mode(False)
        return model


class AnyImageLayout(BaseAlgorithm):
    """Leaves the images of a Dict as they are if SB3 cannot transpose them."""

    @staticmethod
    def _wrap_env(env: Any, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        if mixes_layouts(env.observation_space):
            venv = env if isinstance(env, VecEnv) else DummyVecEnv([lambda: Monitor(env)])
            return VecTransposeImage(venv, skip=True)
        return BaseAlgorithm._wrap_env(env, verbose, monitor_wrapper)


class NoiseForAnyEnvs(BaseAlgorithm):
    """SB3 saves a copy of the action noise for each env, which fits no other number of envs."""

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        noise = self.action_noise
        if isinstance(noise, VectorizedActionNoise) and noise.n_envs != self.n_envs:
            self.action_noise = noise.base_noise
        return super()._setup_learn(*args, **kwargs)

    def save(self, *args: Any, **kwargs: Any) -> None:
        noise = self.action_noise
        self.action_noise = noise.base_noise if isinstance(noise, VectorizedActionNoise) else noise
        try:
            super().save(*args, **kwargs)
        finally:
            self.action_noise = noise


class RolloutsOnly(OnPolicyAlgorithm):
    """Tells place cells which calls belong to a rollout, as opposed to a callback or the user."""

    def collect_rollouts(self, env: VecEnv, callback: Any, *args: Any, **kwargs: Any) -> bool:
        extractors = [module for module in self.policy.modules() if isinstance(module, PlaceFeatures)]

        @contextmanager
        def collecting(value: bool) -> Iterator[None]:
            try:
                for extractor in extractors:
                    extractor.collecting = value
                yield
            finally:
                for extractor in extractors:
                    extractor.collecting = not value

        paused: Any = _Decorated(callback, collecting(False))
        with collecting(True):
            return super().collect_rollouts(env, paused, *args, **kwargs)


class _Decorated:
    """`target`, with `decorator` on each of its methods."""

    def __init__(self, target: Any, decorator: Callable) -> None:
        self.target, self.decorator = target, decorator

    def __getattr__(self, name: str) -> Any:
        return self.decorator(getattr(self.target, name))
