import json

import pytest
from PIL import Image
from toy_tasks import Script, quick

from curiogym.agents import train
from curiogym.scripts.cli import main
from curiogym.scripts.commands import evaluate as command


def evaluate(folder, flags, **settings):
    train(quick(**settings), folder)
    assert main(["evaluate", str(folder), *flags.split()]) == 0
    return json.loads((folder / "evaluation.json").read_text())


def test_return_success_and_gif_leave_out_the_bonus(tmp_path):
    saved = evaluate(
        tmp_path, "--episodes 40", bonus="cdrm", env_kwargs={"pay": 3}, normalize_observations=True
    )
    assert saved["returns"] == [3] * 40
    # With n successes of n, the exact lower end solves p^n = 0.025.
    assert saved["success_rate"] == pytest.approx({"value": 1, "low": 0.025 ** (1 / 40), "high": 1})
    with Image.open(tmp_path / "agent.gif") as gif:
        assert gif.n_frames == 4


def test_an_episode_without_a_verdict_has_failed(tmp_path, monkeypatch):
    def step(self, action, step=Script.step):
        *outcome, info = step(self, action)
        return *outcome, info if self.np_random_seed % 2 else {}

    monkeypatch.setattr(Script, "step", step)
    assert 0.25 < evaluate(tmp_path, "--episodes 40 --no-gif")["success_rate"]["value"] < 0.75


def test_an_env_that_cannot_render_costs_only_the_gif(tmp_path, monkeypatch, capsys):
    def render(self):
        raise RuntimeError("no display")

    monkeypatch.setattr(Script, "render", render)
    assert evaluate(tmp_path, "--episodes 2")["returns"] == [1, 1]
    assert "RuntimeError: no display" in capsys.readouterr().out


@pytest.mark.parametrize(("name", "offset"), [("pay", 0), ("tip", 1)])
def test_credal_bounds_over_an_argument_or_an_attribute(tmp_path, name, offset):
    # The return is linear in the parameter, whose mean lies anywhere but in the range's outer fifths.
    saved = evaluate(tmp_path, f"--episodes 2 --no-gif --ranges {name}=0,10 --credal-episodes 600")
    assert saved["lower_return"]["value"] == pytest.approx(2 + offset, abs=0.3)
    assert saved["upper_return"]["value"] == pytest.approx(8 + offset, abs=0.3)


def test_a_return_range_allows_for_an_unseen_disaster(tmp_path, capsys):
    flags = "--episodes 2 --no-gif --ranges pay=0,10 --credal-episodes 300"
    assert evaluate(tmp_path / "plain", flags)["lower_return"]["interval"][0] > 1
    assert "With no --return-range" in capsys.readouterr().out
    stated = evaluate(tmp_path / "stated", f"{flags} --return-range -1000 10")["lower_return"]
    assert stated["interval"][0] < 2 - 1000 / 300
    assert "With no --return-range" not in capsys.readouterr().out


def test_a_mujoco_field_is_named_on_the_command_line(tmp_path):
    pytest.importorskip("mujoco")
    flags = "--episodes 2 --no-gif --ranges body_mass[cart]=1,100 --credal-episodes 100"
    saved = evaluate(tmp_path, flags, env="InvertedPendulum-v5")
    # A light cart is thrown about by an untrained agent.
    assert saved["lower_return"]["parameters"]["body_mass[cart]"]["mean"] < 40
    assert saved["lower_return"]["value"] < saved["upper_return"]["value"]


def test_a_folder_that_cannot_be_written_costs_no_figures(tmp_path, monkeypatch, capsys):
    def refuse(path, contents):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(command, "write_json", refuse)
    train(quick(), tmp_path)
    assert main(["evaluate", str(tmp_path), "--episodes", "2"]) == 0
    output = capsys.readouterr().out
    assert "1 in every episode" in output
    assert "Permission denied" in output
