"""The credal, replay, throughput and logger benchmarks, each on a tiny budget."""

import json

import numpy as np
import pytest

from curiogym.agents import RunSettings
from curiogym.scripts.benchmarks import logger_cost, throughput
from curiogym.scripts.benchmarks.common import report
from curiogym.scripts.benchmarks.credal import command, rrls
from curiogym.scripts.cli import main

BRIEF = RunSettings("CartPole-v1", steps=256, pictures=False, algorithm_kwargs={"n_steps": 16, "n_epochs": 1})


def saved_rows(path):
    return json.loads(path.read_text())["rows"]


def test_a_table_has_every_rows_columns_and_is_saved_unrounded(tmp_path, capsys):
    rows = [{"n": 1000, "error": 1 / 3}, {"n": 2, "note": "late"}]
    report("sizes", iter(rows), tmp_path / "new")
    lines = [line.split() for line in capsys.readouterr().out.strip().splitlines()]
    assert lines == [["sizes"], ["n", "error", "note"], ["1,000", "0.333"], ["2", "late"]]
    assert saved_rows(tmp_path / "new" / "sizes.json") == rows


def test_the_credal_benchmark_finds_the_known_answers(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "SPEED_SIZES", [(1, 200)])
    command.main(command.CredalBenchmark(("speed", "accuracy", "pictures"), seeds=2, out=tmp_path))
    assert saved_rows(tmp_path / "speed.json")[0]["error"] < 1e-10
    assert all(row["value RMSE"] < row["width"] for row in saved_rows(tmp_path / "accuracy.json"))
    assert (tmp_path / "credal-branching.png").read_bytes().startswith(b"\x89PNG")


def test_the_grids_lower_return_is_that_of_the_credal_set():
    centres = (np.arange(10) + 0.5) / 10
    returns = np.subtract.outer(centres, 2 * centres)[..., None]
    found = rrls.grid_lower(returns, np.zeros((10, 10)))
    assert found["value"] == pytest.approx(0.2 - 2 * 0.8, abs=0.02)
    assert found["means, as shares"] == "0.20 0.80"


def test_the_replay_benchmark_reports_task_returns_without_the_bonus(tmp_path):
    flags = ["--parts", "dqn", "--seeds", "0", "--dqn-steps", "800", "--out", str(tmp_path)]
    assert main(["benchmark", "replay", *flags]) == 0
    outcomes = [
        (row["mode"], row["solved"], row["final_return"]) for row in saved_rows(tmp_path / "dqn.json")
    ]
    assert outcomes == [("rescored", None, -200), ("stored", None, -200), ("no bonus", None, -200)]


def test_throughput_divides_the_speed_with_the_bonus_by_that_without(monkeypatch, capsys):
    monkeypatch.setattr(throughput, "_rates", lambda run: [1000, 100 * (1 + run.seed)])
    throughput.main(throughput.Throughput(("acrobot",), repeats=3))
    assert capsys.readouterr().out.split()[-7:] == ["acrobot", "1,000", "200", "0.2", "0.10", "to", "0.30"]


@pytest.mark.parametrize("task", ["acrobot-one-env", "dqn"])
def test_throughput_compares_equal_work(task):
    stock, ours = throughput._pair(throughput.TASKS[task])
    assert type(stock).__module__.startswith("stable_baselines3")
    for name in "n_steps", "batch_size", "n_epochs", "gradient_steps", "train_freq":
        assert getattr(stock, name, None) == getattr(ours, name, None)


def test_the_logger_takes_a_part_of_the_run():
    assert 0 < logger_cost.share(BRIEF) < 1


@pytest.mark.parametrize(
    ("name", "flag"), [("credal", "seeds"), ("throughput", "repeats"), ("speed", "repeats")]
)
def test_a_count_of_zero_is_named(name, flag, capsys):
    assert main(["benchmark", name, f"--{flag}", "0"]) == 1
    assert flag in capsys.readouterr().err
