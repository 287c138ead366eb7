"""Finds the code that decides a run's outcome, so that a sweep knows when a result is out of date."""

import ast
import hashlib
import importlib.util
import os
import re
import site
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from .run_folder import versions
from .run_settings import RunSettings
from .tasks import import_env

OUR_PACKAGES = ("agents", "curiosity", "envs")
PACKAGE = __name__.partition(".")[0]


def digest(parts: Iterable[bytes]) -> str:
    """A short hash."""
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:10]


def _module_files(name: str) -> dict[str, Path]:
    """The source files of a module or package, by their paths below `sys.path`."""
    spec = importlib.util.find_spec(name)
    if spec is None:
        return {}
    if spec.submodule_search_locations is None:
        return {name.replace(".", "/") + ".py": Path(spec.origin or "")} if spec.has_location else {}
    folders = map(Path, spec.submodule_search_locations)
    stem = name.replace(".", "/")
    return {f"{stem}/{file.relative_to(f).as_posix()}": file for f in folders for file in f.rglob("*.py")}


def our_code() -> str:
    """A hash of curiogym's own training code and of the libraries' versions."""
    files = {k: file for name in OUR_PACKAGES for k, file in _module_files(f"{PACKAGE}.{name}").items()}
    releases = [release.partition("+")[0] for name, release in versions().items() if name != "python"]
    return digest([repr(releases).encode(), *(files[name].read_bytes() for name in sorted(files))])


def _is_installed(name: str) -> bool:
    spec = importlib.util.find_spec(name)
    places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
    libraries = (*site.getsitepackages(), site.getusersitepackages())
    return all(place.startswith(libraries) for place in places)


def _imports(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:  # if the run imports this file, it fails and says so
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


def user_files(settings: RunSettings) -> dict[str, Path]:
    """The user's modules that the settings name, those that they import, and files among `env_kwargs`."""
    spec = import_env(settings.env)
    entry_point = spec.entry_point if spec and isinstance(spec.entry_point, str) else ""
    bonuses = re.split("[+*]", settings.bonus)
    calls = [settings.env, entry_point, *bonuses, *settings.wrappers, *settings.callbacks]
    pending = [call.partition(":")[0].strip() for call in calls if ":" in call]
    files = {
        k: file
        for name in pending
        if name.startswith(f"{PACKAGE}.")
        for k, file in _module_files(name).items()
    }
    seen = {PACKAGE, "__main__", *sys.stdlib_module_names}
    while pending:
        if (name := pending.pop().partition(".")[0]) not in seen and not _is_installed(name):
            files |= (found := _module_files(name))
            pending += [imported for file in found.values() for imported in _imports(file)]
        seen.add(name)
    paths = [value for value in settings.env_kwargs.values() if isinstance(value, str | Path)]
    return files | {os.fspath(path): Path(path) for path in paths if os.path.isfile(path)}
