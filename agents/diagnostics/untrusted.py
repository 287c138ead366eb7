"""Opens someone else's run without running any code that it names or pickles."""

import re
from pathlib import Path

import gymnasium as gym
from stable_baselines3.common.buffers import BaseBuffer
from torch import nn

from ...curiosity import Bonus
from ..runs.folder import RunFolder
from ..runs.literals import Call, resolve
from ..runs.settings import RunSettings
from ..runs.training import Run, global_generators_kept

# Wrappers that record or show an env would open files and windows.
_LIBRARY_NAME = re.compile(
    r"(curiogym|gymnasium|minigrid|stable_baselines3|torch\.nn)(\.[a-z]\w*)*:(?!Record|Human|.*Monitor)\w+"
)


def _is_harmless(name: str) -> bool:
    """Whether this is a wrapper, bonus, layer or buffer of ours or of a dependency."""
    found = resolve(name) if _LIBRARY_NAME.fullmatch(name) else None
    return isinstance(found, type) and issubclass(found, gym.Wrapper | Bonus | nn.Module | BaseBuffer)


def _code_named(settings: RunSettings) -> list[str]:
    selectors = dict.fromkeys(("features", "ignore", "never_mask"))  # their colons are slices
    others = settings.bonus, settings.curiosity | selectors, settings.algorithm_kwargs, settings.env_kwargs
    names = [Call.parse(wrapper).name for wrapper in settings.wrappers]
    names += re.findall(r"[^\W\d][\w.]*:[\w.]*", repr((*others, settings.wrappers)))
    imported = [name for name in (settings.env, settings.algorithm) if ":" in name]
    return imported + sorted({name for name in names if not _is_harmless(name)})


@global_generators_kept()
def load_untrusted(path: Path) -> Run:
    """Builds the run from its settings and loads only tensors into it. Its normaliser stays blank."""
    folder = RunFolder(path)
    if named := _code_named(settings := folder.settings):
        raise ValueError(f"{path} would run {', '.join(named)}; pass --trust if you trust that code")
    if folder.checkpoint is None:
        raise ValueError(f"{path} has no checkpoint")
    run = Run(folder.with_kept_files(settings), training=False)
    run.model.set_parameters(str(folder.checkpoint / "agent.zip"))
    if run.curiosity is not None:
        run.curiosity.load(folder.checkpoint / "curiosity.pt")
    return run
