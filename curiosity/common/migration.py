"""Converts what earlier releases stored into today's formats. No other module knows an old format."""

import re

_MOVED = re.compile(r"curiogym\.scripts\.(?=(suites|control|peer):)")


def upgrade_import_paths(text: str) -> str:
    """The settings of a format 1 run, as JSON, with our own `module:name`s as they are now."""
    return _MOVED.sub("curiogym.scripts.benchmarks.", text)
