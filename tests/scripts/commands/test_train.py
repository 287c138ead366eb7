import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from curiogym.agents import RunFolder, load_run
from curiogym.scripts.cli import main

SMALL = ["--n-envs", "2", "--algorithm-kwargs", "n_steps=32", "n_epochs=1", "--no-pictures"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_flags_win_over_the_file_and_a_second_run_gets_its_own_folder(capsys):
    text = (
        'env = "toy_tasks:Script-v0"\r\nsteps = 64\r\nseed = 5\r\n[env_kwargs]\r\npay = 2\r\nfailures = 1\r\n'
    )
    Path("my.toml").write_text(text, encoding="utf-8-sig", newline="")
    for _ in range(2):
        assert main(["train", "--config", "my.toml", "--seed", "0", "--env-kwargs", "pay=3", *SMALL]) == 0
    settings = RunFolder("runs/Script-v0-cdrm-seed0-2").settings
    assert (settings.steps, settings.seed, settings.env_kwargs) == (64, 0, {"pay": 3, "failures": 1})
    assert "Task return  3 over" in capsys.readouterr().out
    assert main(["train", "--resume", "runs/Script-v0-cdrm-seed0", "--seed", "1"]) == 1
    assert "seed differs" in capsys.readouterr().err


def test_a_flag_is_checked_against_the_files_algorithm():
    Path("my.toml").write_text('algorithm = "dqn"\nbonus = "none"\nsteps = 16\npictures = false')
    assert main(["train", "--config", "my.toml", "--algorithm-kwargs", "buffer_size=99", "--out", "run"]) == 0
    assert RunFolder("run").settings.algorithm_kwargs == {"buffer_size": 99}


def test_a_flag_wins_even_with_the_default_value_and_counts_may_have_exponents():
    Path("my.toml").write_text(
        'algorithm = "dqn"\nn_envs = 1\nsteps = 2e1\nalgorithm_kwargs.buffer_size = 1e2\ncuriosity.weight = 2'
    )
    assert (
        main(
            [
                "train",
                "--config",
                "my.toml",
                "--n-envs",
                "16",
                "--bonus",
                "none",
                "--no-pictures",
                "--out",
                "run",
            ]
        )
        == 0
    )
    run = load_run("run")
    assert (run.settings.n_envs, run.settings.steps, run.model.buffer_size) == (16, 20, 100)


def test_a_misspelt_key_in_the_file_gets_the_nearest(capsys):
    Path("my.toml").write_text("[curiosity]\nwieght = 1")
    assert main(["train", "--config", "my.toml"]) == 1
    assert "did you mean 'weight'" in capsys.readouterr().err


def test_ctrl_c_pauses_at_a_checkpoint_and_the_run_goes_on(capsys):
    handler = signal.getsignal(signal.SIGINT)
    interrupt = ["--callbacks", "toy_tasks:Interrupt(50)"]
    with pytest.raises(SystemExit, match="130"):
        main(["train", "toy_tasks:Script-v0", "--bonus", "none", "--steps", "128", *interrupt, *SMALL])
    assert "curiogym train --resume" in capsys.readouterr().out
    assert signal.getsignal(signal.SIGINT) is handler
    assert (folder := RunFolder("runs/Script-v0-none-seed0")).checkpoint.name == "50"
    assert main(["train", "--resume"]) == 0
    assert folder.result.finished


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_a_run_goes_on_after_ctrl_c_sigterm_and_kill():
    folder, reached = RunFolder("runs/CartPole-v1-cdrm-seed0"), 0

    def saved_steps():
        return int(checkpoint.name) if (checkpoint := folder.checkpoint) else 0

    # With a checkpoint after every short rollout, a kill most likely lands inside one.
    arguments = ["CartPole-v1", "--steps", "9999999", "--checkpoint-seconds", "0", *SMALL]
    for number, status in (signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9):
        command = [sys.executable, "-m", "curiogym.scripts.cli", "train", *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                while saved_steps() < reached + 256:
                    assert process.poll() is None
                    time.sleep(0.02)
            finally:
                process.send_signal(number)
            output = process.communicate()[0]
        assert process.returncode == status
        assert ("curiogym train --resume" in output) == (number != signal.SIGKILL)
        run, arguments, reached = load_run(folder.path), ["--resume"], saved_steps()
        assert run.model.num_timesteps == run.curiosity.steps == reached

    assert main(["train", "--resume", "--steps", str(reached + 64)]) == 0
    steps = [row["steps"] for row in folder.result.curve]
    assert folder.result.finished
    assert steps == sorted(set(steps))
    assert (steps[0], steps[-1]) == (64, reached + 64)
