"""The actor-critic policy of `make_agent`, which stock PPO and A2C can use too."""

from collections import deque
from statistics import mode as most_common
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from ..policy import Observations, PlaceFeatures, StandardFeatures
from .networks import CombinedFeatures, choose_network

MAX_ACTION_FEATURES = 128
"""With more, the first rollouts cannot show what each of them moves."""


def vector_features(policy: Any) -> list[StandardFeatures]:
    """Our extractors of an actor-critic policy that read vectors, as opposed to pixels."""
    extractors = dict.fromkeys([policy.pi_features_extractor, policy.vf_features_extractor])
    parts = (each.rest if isinstance(each, CombinedFeatures) else each for each in extractors)
    return [part for part in parts if isinstance(part, StandardFeatures)]


def place_features(policy: Any) -> list[PlaceFeatures]:
    return [extractor for extractor in vector_features(policy) if isinstance(extractor, PlaceFeatures)]


def show_rollout(policy: BasePolicy, observations: Observations, actions: Tensor, n_envs: int) -> None:
    """Starts a round of training, and shows its rollout to the policy's inputs. Rows are in time order."""
    policy.train()
    few = spaces.flatdim(policy.action_space) <= MAX_ACTION_FEATURES
    features: Any = (
        preprocess_obs(actions, policy.action_space, False) if few else actions.new_zeros(len(actions))
    )
    for extractor in vector_features(policy):
        extractor.watch(observations, features, n_envs, policy.normalize_images)


def start_blank(policy: Any) -> None:
    """Zeroes the critic and the weights that read place cells. Random values would drown small returns."""
    nn.init.zeros_(policy.value_net.weight)
    for extractor in place_features(policy):
        for reader in policy.children():
            if not isinstance(reader, BaseFeaturesExtractor):
                extractor.start_blank(reader, policy.features_dim)


class ExplorationPolicy(ActorCriticPolicy):
    """A policy for any observation space, whose inputs suit a curiosity bonus. Takes SB3's `policy_kwargs`.

    Vectors are standardised, images get a CNN, and a position gets place cells. Pass it as the `policy` of
    SB3's PPO or A2C, or name it in an rl-zoo YAML as `curiogym.agents.ExplorationPolicy`.

    Attributes:
        bonus_value_net: The bonus's critic, on the same hidden layers. Only `make_agent`'s PPO trains it.
        recent: The latest calls that drew actions, from which a stock learner's rollout is put together.
            None once the cells are settled, or where the learner shows its rollouts itself.
    """

    def __init__(self, observation_space: spaces.Space, *args: Any, **kwargs: Any) -> None:
        defaults = {} if "features_extractor_class" in kwargs else choose_network(observation_space)[1]
        super().__init__(observation_space, *args, **defaults | kwargs)
        self.recent: deque[tuple[Observations, Tensor]] | None = (
            deque(maxlen=PlaceFeatures.WATCH) if place_features(self) else None
        )

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)
        start_blank(self)
        self.bonus_value_net = nn.Linear(self.value_net.in_features, 1)
        for parameter in self.bonus_value_net.parameters():
            self.optimizer.param_groups[0]["params"].append(nn.init.zeros_(parameter))

    def forward(self, obs: Any, deterministic: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        outputs = super().forward(obs, deterministic)
        if self.recent is not None and not (deterministic or self.training or torch.is_grad_enabled()):
            self.recent.append((tree_map(torch.clone, obs), outputs[0]))
        return outputs

    def set_training_mode(self, mode: bool) -> None:
        if mode and self.recent:
            n_envs = most_common(len(actions) for _, actions in self.recent)
            steps = [step for step in self.recent if len(step[1]) == n_envs]
            self.recent.clear()
            if self.watching:
                observations, actions = tree_map(lambda *rows: torch.cat(rows), *steps)
                show_rollout(self, observations, actions, n_envs)
            else:
                self.recent = None
        super().set_training_mode(mode)

    @property
    def watching(self) -> bool:
        return any(extractor.watching for extractor in place_features(self))

    @property
    def has_place_cells(self) -> bool:
        return any(extractor.gain for extractor in place_features(self))
