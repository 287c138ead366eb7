"""Converts what earlier releases stored into today's formats. No other module knows an old format."""

import json
import re
from typing import Any

_MOVED = re.compile(r"curiogym\.scripts\.(?=(suites|control|peer):)")


def upgrade_import_paths(text: str) -> str:
    """The settings of a format 1 run, as JSON, with our own `module:name`s as they are now."""
    return _MOVED.sub("curiogym.scripts.benchmarks.", text)


def upgrade_run(saved: Any) -> Any:
    """The contents of a run.json in today's format. Format 1 allowed `curiosity` without a bonus."""
    match saved:
        case {"format_version": 1, "settings": dict(settings)}:
            settings = json.loads(upgrade_import_paths(json.dumps(settings)))
            unused: dict[str, Any] = {"curiosity": {}} if settings.get("bonus") == "none" else {}
            return saved | {"format_version": 2, "settings": settings | unused}
    return saved
