import re

import gymnasium as gym
import numpy as np
import pytest
from toy_tasks import quick

from curiogym.agents import train
from curiogym.agents.diagnostics.findings import name_ranges
from curiogym.agents.diagnostics.recordings import from_npz
from curiogym.envs import NoisyTV
from curiogym.scripts.cli import main


@pytest.fixture
def inspect(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        assert main(["inspect", *arguments]) == 0
        verdict, *lines, picture = capsys.readouterr().out.splitlines()
        assert (tmp_path / picture.removeprefix("Picture: ")).stat().st_size
        return verdict, [re.split("  +", line) for line in lines]

    return run


@pytest.fixture(scope="module")
def arrays():
    """Transitions of MountainCar with a remote, as D4RL names them."""
    env, rows = NoisyTV(gym.make("MountainCar-v0"), "remote", tv_channels=2), []
    env.action_space.seed(0)
    for episode in range(60):
        obs, ended = env.reset(seed=episode)[0], False
        while not ended:
            reached, _, _, ended, _ = env.step(action := env.action_space.sample())
            rows.append((obs, action, reached, ended))
            obs = reached
    names = "observations", "actions", "next_observations", "timeouts"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


REMOTE = [["Noise", "obs[2..3]", "everywhere, under action 3"]]


def test_each_suspect_is_told_apart(inspect):
    verdict, lines = inspect("toy_tasks:Suspects-v0", "--steps", "16384")
    found = {names: (kind, text) for kind, names, text in lines}
    assert verdict.startswith("Noisy TV found: 2 of 7")
    assert found.pop("button[0]") == ("Noise", "everywhere, under action 2")
    border = re.fullmatch(r"where (\S+) <= x\[0], under any action", found.pop("east[0]")[1])
    assert float(border[1]) == pytest.approx(0.3, abs=0.1)
    assert {names: kind for names, (kind, _) in found.items()} == {
        "clock[0], wave[0]": "Clock",
        "level[0]": "Per episode",
    }


def test_a_clean_env_has_no_findings(inspect):
    verdict, lines = inspect("CartPole-v1", "--steps", "8192")
    assert verdict.startswith("No noisy TV")
    assert not lines


def test_a_run_is_judged_by_its_own_mask(inspect):
    settings = quick(env="MountainCar-v0", tv="remote", tv_kwargs={"tv_channels": 2}, bonus="cdrm", n_envs=16)
    train(settings.changed({"steps": 12_288, "algorithm_kwargs.learning_rate": 0}), "trained")
    train(settings, "untrained")
    assert inspect("trained", "--steps", "2048")[1] == REMOTE
    assert inspect("untrained", "--steps", "2048")[0].startswith("No noisy TV")


def test_a_run_without_a_mask_is_judged_by_a_new_model(inspect):
    tv = {"tv": "remote", "tv_kwargs": {"tv_channels": 2}}
    train(quick(env="MountainCar-v0", bonus="cdrm", curiosity={"mask": False}, **tv), "unmasked")
    assert inspect("unmasked", "--steps", "12288")[1] == REMOTE


def test_nothing_but_noise_is_still_noise(inspect):
    obs = np.random.default_rng(0).normal(size=(8192, 2))
    np.savez("static.npz", obs=obs, actions=np.arange(8192) % 2, dones=np.zeros(8192))
    assert inspect("static.npz")[1] == [["Noise", "obs[0..1]", "everywhere, under any action"]]


def test_an_npz_file(inspect, arrays):
    np.savez("data.npz", **arrays)
    assert inspect("data.npz")[1] == REMOTE


@pytest.mark.parametrize("left_out", ["next_observations", "timeouts"])
def test_no_transition_of_a_file_crosses_a_reset(tmp_path, left_out):
    age = np.arange(4000) % 10
    arrays = {
        "obs": age * 1.0,
        "actions": age[:, None] % 2,
        "next_observations": age + 1.0,
        "timeouts": age == 9,
    }
    np.savez(tmp_path / "data.npz", **{name: values for name, values in arrays.items() if name != left_out})
    recording = from_npz(tmp_path / "data.npz", 3200)
    assert len(recording.transitions) == 3200
    np.testing.assert_array_equal(recording.transitions.next_obs, recording.transitions.obs + 1)
    np.testing.assert_array_equal(recording.age, recording.transitions.obs[:, 0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": None}, "needs the arrays"),
        ({"actions": np.zeros(5)}, "one row for each step"),
        ({"actions": np.full(12_000, np.nan)}, "actions .* finite numbers"),
        ({"next_observations": np.zeros((12_000, 3))}, "next ones of"),
        ({"next_observations": None, "timeouts": np.ones(12_000)}, "at least 2,048 transitions, got 0"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, arrays, changes, message):
    np.savez(
        tmp_path / "bad.npz",
        **{name: values for name, values in (arrays | changes).items() if values is not None},
    )
    with pytest.raises(ValueError, match=message):
        from_npz(tmp_path / "bad.npz", 4096)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_data_set(inspect, arrays, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episodes = [
        minari.data_collector.EpisodeBuffer(
            observations=np.vstack([obs, reached[-1]]),
            actions=actions,
            rewards=np.zeros(200),
            terminations=np.zeros(200, bool),
            truncations=ends,
        )
        for obs, actions, reached, ends in zip(
            *(np.split(values, 60) for values in arrays.values()), strict=True
        )
    ]
    spaces = {"observation_space": gym.spaces.Box(-2, 2, (4,)), "action_space": gym.spaces.Discrete(4)}
    minari.create_dataset_from_buffers("car/random-v0", episodes, **spaces)
    assert inspect("--minari", "car/random-v0")[1] == REMOTE


def test_names_are_shortened():
    assert (
        name_ranges(["a[1]", "a[2]", "a[3]", "b[0]", "b[5]", "c=1", "c=2", "d"])
        == "a[1..3], b[0], b[5], c=1..2, d"
    )
    assert name_ranges([f"p[{i},{i}]" for i in range(9)]) == "9 within p[0..8,0..8]"
