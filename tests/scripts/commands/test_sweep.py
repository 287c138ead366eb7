import csv
from pathlib import Path

from curiogym.agents.runs import sweeps
from curiogym.scripts.cli import main

CONFIG = """
envs = ["toy_tasks:Script-v0"]
bonuses = ["none", "toy_tasks:Rare"]
seeds = 2
workers = 0
steps = 256
n_envs = 2
pictures = false
algorithm_kwargs = { n_steps = 128, n_epochs = 1 }

[grid]
env_kwargs.failures = [0, 99]
"""


def test_a_sweep_reports_skips_and_survives_a_failure(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sweeps, "our_code", lambda: "fixed")
    Path("sweep.toml").write_text(CONFIG)
    command = ["sweep", "--config", "sweep.toml", "--grid", "curiosity.weight=1,2"]
    assert main(command) == 0
    assert "12 runs trained, 0 already done" in capsys.readouterr().out  # `none` has no weight
    rows = csv.DictReader(Path("runs/sweep/summary.csv").read_text().splitlines())
    solved = {row["task"]: row["solved"] for row in rows if row["method"] == "toy_tasks:Rare weight=2"}
    script = "toy_tasks:Script-v0"
    assert solved == {f"{script} failures=0": "1.0", f"{script} failures=99": "0.0", "all tasks": "0.5"}

    assert main([*command, "--envs", script, "Nope-v0"]) == 1
    output = capsys.readouterr()
    assert "0 runs trained, 12 already done" in output.out
    assert "12 of 24 runs failed" in output.err
    assert "NameNotFound" in Path("runs/sweep/failures.txt").read_text()
