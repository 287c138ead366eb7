import re
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from toy_tasks import quick

from curiogym.agents import train
from curiogym.agents.runs import sweeps
from curiogym.agents.runs.tasks import make_env
from curiogym.agents.runs.training import Run
from curiogym.scripts.benchmarks import suites
from curiogym.scripts.benchmarks.exploration import with_method
from curiogym.scripts.cli import main


@pytest.mark.slow
def test_in_the_demo_only_the_unmasked_bonus_sits_at_the_tv(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path / "demo.png")]) == 0
    masked, unmasked = map(int, re.findall(r"(\d+)% of late steps", capsys.readouterr().out))
    assert masked < 25 < 50 < unmasked


def test_a_short_demo_reports_on_both_bonuses_and_draws_them(tmp_path, capsys):
    assert main(["demo", "--steps", "2048", "--out", str(tmp_path / "demo.png")]) == 0
    assert len(re.findall(r"\d+% of late steps", capsys.readouterr().out)) == 2
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("task", [task for suite in suites.SUITES.values() for task in suite.tasks.values()])
def test_every_task_builds_and_steps(task):
    env = make_env(task)
    env.reset(seed=0)
    assert env.step(env.action_space.sample())[0] in env.observation_space


def test_the_benchmark_has_a_row_for_each_method(tmp_path, monkeypatch):
    short = suites.Suite({"Room": replace(suites.ROOM, steps=2048)}, ("coverage",))
    monkeypatch.setitem(suites.SUITES, "room", short)
    methods = ["cdrm", "stock", "none"]
    flags = ["--methods", *methods, "--seeds", "1", "--workers", "0", "--out", str(tmp_path)]
    assert main(["benchmark", *flags]) == 0
    assert re.findall(r"\| Room +\| (\w+) +\| +1 +\|", (tmp_path / "room.md").read_text()) == methods


def test_failed_runs_cost_only_their_own_rows_and_are_all_named(tmp_path, monkeypatch, capsys):
    def train_or_fail(run, folder):
        if run.n_envs == 1 or (run.n_envs, run.policy, run.seed) == (2, "stock", 1):
            raise RuntimeError("out of luck")
        return train(run, folder)

    monkeypatch.setattr(sweeps, "train", train_or_fail)
    for name, n_envs in ("room", 1), ("maze", 2), ("car", 4):
        monkeypatch.setitem(
            suites.SUITES, name, suites.Suite({"Toy": quick(n_envs=n_envs)}, ("task_return",))
        )
    flags = ["--methods", "none", "stock", "--first-seed", "0", "--seeds", "2", "--workers", "0"]
    assert main(["benchmark", "--suites", "room", "maze", "car", *flags, "--out", str(tmp_path)]) == 1
    rows = {
        path.stem: re.findall(r"\| Toy +\| (\w+) +\|", path.read_text()) for path in tmp_path.glob("*.md")
    }
    assert rows == {"maze": ["none"], "car": ["none", "stock"]}
    named = re.findall(r"(\w+), Toy, (\w+), seed (\d) \(RuntimeError: out of luck\)", capsys.readouterr().err)
    assert named == [*product(["room"], ["none", "stock"], "01"), ("maze", "stock", "1")]


@pytest.mark.parametrize(("tv", "masked"), [("static", 8), ("learnable", 8), ("drift", 0)])
def test_the_network_free_control_masks_what_is_uncorrelated_whether_noise_or_not(tv, masked):
    run = Run(
        replace(with_method(suites.SUITES["maze"].tasks["none"], "network-free"), env_kwargs={"tv": tv})
    )
    run.model.learn(2048)
    assert run.curiosity.bonus.mask.masked.sum() == masked


def test_the_random_baseline_acts_uniformly_and_never_learns():
    run = Run(replace(with_method(suites.SUITES["maze"].tasks["remote"], "random"), steps=2048))
    presses = run.learn(None, None).final["at_tv"]
    assert presses == pytest.approx(4 / 8, abs=0.04)
    assert run.model._n_updates == 0


@pytest.mark.parametrize("method", ["no-confidence", "no-episodic", "no-lifelong"])
def test_each_ablation_changes_the_reward(method):
    def rewards(name):
        run = Run(replace(with_method(suites.ROOM, name), algorithm_kwargs={"n_steps": 32, "n_epochs": 1}))
        return run.model.learn(512).rollout_buffer.rewards

    assert not np.allclose(rewards(method), rewards("cdrm"), atol=1e-6)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--methods", "peer:rnd"], "peer:NAME:WEIGHT"),
        (["--tasks", "Rom"], "'Room'"),
        (["--seeds", "0"], "seeds"),
    ],
)
def test_bad_flags_are_named(flags, cause, capsys):
    assert main(["benchmark", *flags]) == 1
    assert cause in capsys.readouterr().err


def test_the_random_baseline_adds_no_noise_to_continuous_actions():
    task = suites.SUITES["sac-car"].tasks["MountainCarContinuous"]
    assert Run(with_method(task, "random")).model.action_noise is None
