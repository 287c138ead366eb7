import json
import os
import secrets
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from curiogym.agents import RunFolder

TESTS = Path(__file__).parents[2]
# Only loopback exists in the new network, and every process in the new process table ends with the first.
ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "--mount",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
]


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("ray"), reason="needs Ray")
def test_a_sweep_on_two_nodes_survives_a_killed_worker_without_a_shared_disk(tmp_path):
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs Linux namespaces")
    for name in "user", "temporary":
        (tmp_path / name).mkdir()
    shutil.copy(TESTS / "toy_tasks.py", tmp_path / "user")
    ended = subprocess.run(
        [*ISOLATED, sys.executable, TESTS / "ray_cluster.py", tmp_path],
        env=os.environ
        | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)},
        stdout=subprocess.PIPE,
        check=True,
        timeout=200,
    )
    assert json.loads(ended.stdout) == {"status": 0, "nodes": 2, "returns": [2, 3]}
    runs = [RunFolder(path.parent) for path in tmp_path.glob("user/runs/sweep/*/run.json")]
    assert [(run.result.final["solved_at"], run.checkpoint.name) for run in runs] == [(200, "256")] * 4
