import numpy as np
import pytest

from curiogym.agents import inspect_env
from curiogym.agents.diagnostics.npz import read_npz


def log(steps, n_envs, ending=0.02, delayed_reset=False):
    """`(steps, n_envs, ...)` arrays of a walker that moves by 0.01 * action, a clock and two TV channels."""
    rng, rows = np.random.default_rng(0), []

    def start():
        return np.column_stack([rng.uniform(-1, 1, n_envs), np.zeros(n_envs), rng.random((n_envs, 2))])

    obs, done = start(), np.zeros(n_envs, bool)
    for action in rng.choice([-1, 1], (steps, n_envs)):
        reached = np.column_stack([obs[:, 0] + 0.01 * action, obs[:, 1] + 1, rng.random((n_envs, 2))])
        resetting = done & delayed_reset
        reached[resetting] = start()[resetting]
        done = ((rng.random(n_envs) < ending) | (reached[:, 1] == 40)) & ~resetting
        following = np.where(done[:, None] & (not delayed_reset), start(), reached)
        rows.append((obs, action, reached, following, done))
        obs = following
    names = "obs", "actions", "next_obs", "following", "dones"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def pick(data, *names):
    return {name: data[name] for name in ("obs", "actions", *names)}


CONVENTIONS = {
    "flags": lambda d: pick(d, "dones"),
    "next observations": lambda d: pick(d, "next_obs"),
    "both": lambda d: pick(d, "next_obs", "dones"),
    "resets as next observations": lambda d: pick(d, "dones") | {"next_obs": d["following"]},
    "one more observation": lambda d: pick(d, "dones") | {"obs": np.vstack([d["obs"], d["following"][-1:]])},
    "flags on first steps": lambda d: pick(d) | {"dones": d["obs"][..., 1] == 0},
    "columns": lambda d: pick(d) | {"actions": d["actions"][..., None], "Terminals": d["dones"][..., None]},
}
LAYOUTS = {
    "time, env": lambda values: values,
    "env, time": lambda values: values.swapaxes(0, 1),
    "flat by time": np.concatenate,
}


def check(path, arrays, count):
    np.savez(path / "log.npz", **arrays)
    rows = read_npz(path / "log.npz")
    change = rows.next_obs - rows.obs
    np.testing.assert_allclose(change[:, 0], 0.01 * rows.actions.ravel())
    np.testing.assert_array_equal(change[:, 1], 1)
    np.testing.assert_array_equal(rows.episode_steps, rows.obs[:, 1])
    assert len(change) > 0.9 * count


@pytest.mark.parametrize(("steps", "n_envs", "ending"), [(600, 1, 0.02), (300, 2, 0), (50, 70, 0.02)])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("convention", CONVENTIONS)
def test_every_layout_gives_the_true_transitions(tmp_path, convention, layout, steps, n_envs, ending):
    arrays = CONVENTIONS[convention](log(steps, n_envs, ending))
    check(tmp_path, {name: LAYOUTS[layout](values) for name, values in arrays.items()}, steps * n_envs)


@pytest.mark.parametrize("names", [["dones"], ["next_obs", "dones"]])
def test_the_step_that_resets_a_gymnasium_vector_env_is_dropped(tmp_path, names):
    check(tmp_path, pick(log(300, 4, delayed_reset=True), *names), 1200)


def test_episodes_may_be_joined_with_their_last_observations(tmp_path):
    data = {name: values[:, 0] for name, values in log(610, 1).items()}
    ends = np.append(np.flatnonzero(data["dones"][:-1]), 609)
    obs = np.insert(data["obs"], ends + 1, data["next_obs"][ends], axis=0)
    check(tmp_path, pick(data, "dones") | {"obs": obs}, 610)


@pytest.mark.parametrize("period", [2, 7, 25.3])
def test_a_cycle_is_not_taken_for_several_envs(tmp_path, period):
    t = np.arange(3000)
    obs = np.column_stack([np.cos(2 * np.pi * t / period), t % 4])
    np.savez(tmp_path / "log.npz", obs=obs, actions=t[:-1])
    rows = read_npz(tmp_path / "log.npz")
    np.testing.assert_array_equal(rows.next_obs, obs[1:])


def test_bang_bang_control_is_not_taken_for_two_envs(tmp_path):
    t, rng = np.arange(3000), np.random.default_rng(0)
    obs = np.column_stack([np.sin(t / 300), (-1) ** t[:, None] + 0.1 * rng.normal(size=(3000, 2))])
    np.savez(tmp_path / "log.npz", obs=obs, actions=t[:-1] % 2)
    np.testing.assert_array_equal(read_npz(tmp_path / "log.npz").next_obs, obs[1:])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": None}, "needs the arrays observations and actions"),
        ({"dones": None, "next_obs": None}, "next_observations or dones"),
        ({"actions": np.zeros(5)}, "one row for each step"),
        ({"timeouts": np.zeros(5)}, "timeouts .* one row for each step"),
        ({"actions": np.full(2100, np.nan)}, "actions .* finite numbers"),
        ({"next_obs": np.zeros((2100, 3))}, "next ones of"),
        ({"next_obs": None, "dones": np.ones(2100)}, "at least 2,048 transitions"),
        (dict.fromkeys(["obs", "actions", "next_obs", "dones"], np.zeros(0)), "got 0"),
        (
            dict.fromkeys(["obs", "actions", "next_obs"], np.ones((2100, 4), int)) | {"dones": None},
            "env axis",
        ),
    ],
)
def test_a_bad_file_is_refused(tmp_path, changes, message):
    arrays = {name: values[:, 0] for name, values in log(2100, 1).items()} | changes
    np.savez(tmp_path / "bad.npz", **{name: values for name, values in arrays.items() if values is not None})
    with pytest.raises(ValueError, match=message):
        inspect_env(tmp_path / "bad.npz")


def test_rows_in_no_order_get_no_verdict(tmp_path):
    rng = np.random.default_rng(0)
    arrays = {name: rng.permutation(values[:, 0]) for name, values in pick(log(2400, 1), "dones").items()}
    np.savez(tmp_path / "shuffled.npz", **arrays)
    with pytest.raises(ValueError, match="time order"):
        inspect_env(tmp_path / "shuffled.npz")


def test_a_large_offset_hides_nothing(tmp_path):
    data = pick(log(600, 4), "dones")
    np.savez(tmp_path / "log.npz", **data | {"obs": data["obs"] + 1.7e9})
    findings = inspect_env(tmp_path / "log.npz")
    assert findings.clocks == ["obs[1]"]
    assert sorted(findings.noisy + findings.undecided) == ["obs[2]", "obs[3]"]
