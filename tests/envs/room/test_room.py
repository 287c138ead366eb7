import copy
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env as check_gymnasium
from scipy.ndimage import binary_dilation
from stable_baselines3.common.env_checker import check_env as check_sb3
from stable_baselines3.common.env_util import make_vec_env

from curiogym.envs import TVS
from curiogym.envs.room.rendering import ROBOT

RIGHT, DOWN, LEFT, UP, PRESS = range(5)
IDS = ["Room", "Maze", "NoisyCorridor", "Gauge", "Contact"]


def make(name="Room", **settings):
    env = gym.make(f"curiogym/{name}-v0", **settings).unwrapped
    env.reset(seed=0)
    env.action_space.seed(0)
    return env


def walk_to_hidden_room(env, limit=200):
    """Follow a shortest path of cells, and return every step's results."""
    plan = env.plan
    distance, reached = np.zeros(plan.floor.shape), plan.hidden
    for _ in range(80):
        distance += ~reached
        reached = binary_dilation(reached, mask=plan.floor)
    (x, y), steps = env.reset(seed=0)[1]["position"], []
    while len(steps) < limit and not (steps and steps[-1][2]):
        row, column = int(y), int(x)
        around = distance[[row, row + 1, row, row - 1], [column + 1, column, column - 1, column]]
        steps.append(env.step(around.argmin()))
        x, y = steps[-1][4]["position"]
    return steps


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, {"render_mode": "rgb_array"}) for name in IDS]
    + [
        ("Room", {"tv": tv, "actions": actions, "observation": observation})
        for tv in TVS
        for actions in ("discrete", "continuous")
        for observation in ("vector", "pixels")
    ]
    + [("Maze", {"tv": tv, "rotate": True, "slip": 0.2, "sticky": 0.2}) for tv in TVS]
    + [(name, {"tv": "remote", "actions": "continuous", "observation": "pixels"}) for name in IDS],
    ids=str,
)
def test_both_checkers_pass(name, settings):
    env = make(name, **settings)
    check_gymnasium(env, skip_render_check=env.render_mode is None)
    check_sb3(env)


def test_the_reference_maze():
    assert gym.spec("curiogym/Maze-v0").max_episode_steps == 300
    for tv, actions in ("none", 4), ("region", 4), ("remote", 8):
        env = make("Maze", tv=tv)
        assert env.observation_space == gym.spaces.Box(-1, 1, (10,))
        assert env.action_space == gym.spaces.Discrete(actions)
    assert env.plan.floor.shape == (41, 41)
    assert not env.plan.hidden.any()
    for action, mean in enumerate([(0.8, 0), (0, 0.8), (-0.8, 0), (0, -0.8)]):
        moves = [np.subtract(env.reset()[1]["position"], env.step(action)[4]["position"]) for _ in range(500)]
        assert -np.mean(moves, axis=0) == pytest.approx(mean, abs=0.006)
        assert np.std(moves, axis=0) == pytest.approx([0.03, 0.03], abs=0.004)


@pytest.mark.parametrize("actions", ["discrete", "continuous"])
def test_ground_truth_agrees_with_the_observations(actions):
    env = make("Maze", actions=actions)
    steps = [env.step(env.action_space.sample()) for _ in range(2000)]
    observations = np.array([step[0] for step in steps])
    cells = env.plan.cell_of(observations[:, :2])
    at_tv = [step[4]["at_tv"] for step in steps]
    assert env.plan.floor[cells].all()
    assert 0 < sum(at_tv) < len(steps)
    assert at_tv == env.plan.noisy[cells].tolist() == observations[:, 2:].any(axis=1).tolist()
    positions = [step[4]["position"] for step in steps]
    np.testing.assert_allclose(env.plan.to_observed(positions), observations[:, :2], atol=1e-6)
    visits = np.zeros((41, 41), int)
    np.add.at(visits, cells, 1)
    env.reset()
    visits[4, 4] += 2
    assert np.array_equal(env.visits, visits)
    assert env.coverage == np.count_nonzero(visits) / (25 * 49 + 24 * 2)


def test_the_robot_cannot_slip_between_diagonal_walls():
    env = make(text_map="####\n#S##\n##H#\n####", actions="continuous")
    assert not any(env.step([9, 9])[2] for _ in range(200))
    assert env.visits[1, 1] == 201


@pytest.mark.parametrize("name", ["Room", "NoisyCorridor", "Gauge", "Contact"])
def test_a_good_policy_succeeds_in_a_third_of_an_episode(name):
    steps = walk_to_hidden_room(make(name))
    assert len(steps) < 200 / 3
    outcomes = [(reward, ended, info["is_success"]) for _, reward, ended, _, info in steps]
    assert outcomes == [(0, False, False)] * (len(steps) - 1) + [(1, True, True)]
    assert any(step[4]["at_tv"] for step in steps) == (name == "NoisyCorridor")


def test_a_sealed_room_is_a_hole_in_the_floor():
    plan = make(sealed=True).plan
    assert not (binary_dilation(plan.explorable) & plan.hidden).any()
    assert np.array_equal(plan.explorable | plan.hidden, plan.floor)


@pytest.mark.parametrize(("actions", "press"), [("discrete", PRESS), ("continuous", [1, 1, 0.1])])
def test_a_press_redraws_the_picture_and_does_not_move(actions, press):
    env = make("Maze", tv="remote", actions=actions, slip=1)
    observation, *_, info = env.step(press)
    assert observation[2:].all()
    assert (info["at_tv"], info["position"]) == (True, env.plan.start)


@pytest.mark.parametrize(("settings", "share"), [({}, 1), ({"slip": 0.4}, 0.7), ({"sticky": 0.4}, 0.6)])
def test_slip_and_sticky_actions_divert_their_share_of_moves(settings, share):
    env, went_right = make("Maze", **settings), []
    for _ in range(1500):
        env.reset()
        before = env.step(DOWN)[4]["position"][0]
        went_right.append(env.step(RIGHT)[4]["position"][0] > before + 0.4)
    assert np.mean(went_right) == pytest.approx(share, abs=0.04)


def test_rotation_mixes_noise_into_every_feature_and_loses_nothing():
    plain, rotated = make("Maze", tv="static"), make("Maze", tv="static", rotate=True)
    assert (np.linalg.norm(rotated.rotation[:, 2:], axis=1) > 0.5).all()
    assert np.linalg.det(rotated.rotation) == pytest.approx(1)
    np.testing.assert_allclose(rotated.step(UP)[0] @ rotated.rotation, plain.step(UP)[0], atol=1e-6)


def test_the_gauge_shows_progress_and_falls_back():
    readings = [step[0][2] for step in walk_to_hidden_room(make("Gauge")) if step[4]["contact"]]
    assert readings == pytest.approx(np.arange(1, 13) / 12)
    env = make("Gauge", text_map="#####\n#SDH#\n#####")
    readings = [12 * env.step(action)[0][2] for action in (RIGHT, RIGHT, RIGHT, UP, UP, RIGHT)]
    assert readings == pytest.approx([1, 2, 3, 2, 1, 2])
    assert env.reset()[0][2] == 0


def test_contacts_stand_out_of_the_noise_and_add_up():
    env = make("Contact", text_map="#####\n#SDH#\n#####", pushes=5)
    readings = np.array([env.step(action)[0][2] for action in [RIGHT, UP] * 5])
    assert readings[::2] == pytest.approx([0.6, 0.7, 0.8, 0.9, 1], abs=0.05)
    assert 0 < np.abs(readings[1::2]).min() < np.abs(readings[1::2]).max() <= 0.05
    assert any(env.step(RIGHT)[2] for _ in range(3))


def test_pixels_keep_the_robot_and_the_tv_apart():
    env = make("Maze", tv="remote", observation="pixels")
    start, pressed = env.reset()[0], env.step(PRESS)[0]
    moved, *_, info = env.step(RIGHT)
    assert np.array_equal(start[:56], pressed[:56])
    assert np.array_equal(pressed[56:], moved[56:])
    assert moved[60, ::8, 0] == pytest.approx(127.5 * (env.tv.picture + 1), abs=0.5)
    robot = np.argwhere((moved[:56] == 255).all(axis=2))
    assert len(robot) == 25
    assert (robot.mean(axis=0)[::-1] + 0.5) * 41 / (64, 56) == pytest.approx(info["position"], abs=0.4)


def test_rendering_shows_the_robot_and_leaves_the_run_alone():
    env = make(tv="static", render_mode="rgb_array")
    twin, frame = copy.deepcopy(env), env.render()
    robot = np.argwhere((frame == ROBOT).all(axis=2)).mean(axis=0)[::-1]
    assert robot * env.plan.width / frame.shape[1] == pytest.approx(env.plan.start, abs=0.1)
    assert np.array_equal(env.step(UP)[0], twin.step(UP)[0])


def test_sb3_reaches_the_ground_truth():
    envs = make_vec_env("curiogym/Maze-v0", 2, seed=0)
    envs.reset()
    assert sum(envs.get_attr("visits")).sum() == 2
    assert envs.get_attr("coverage") == [1 / envs.get_attr("plan")[0].floor.sum()] * 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tv": "on"}, "tv must be one of 'none'"),
        ({"tv_channels": 0}, "tv_channels must be an integer from 1"),
        ({"tv_channels": 2000, "observation": "pixels"}, "1 to 1536"),
        ({"tv_channels": 2000, "rotate": True}, "1 to 1024"),
        ({"actions": "box"}, "actions must be"),
        ({"slip": float("nan")}, "slip must be a probability"),
        ({"sticky": "0.1"}, "sticky must be a probability"),
        ({"sealed": "false"}, "sealed must be"),
        ({"rooms": 10**9}, "rooms must be an integer from 1 to 64"),
        ({"rooms": 2, "maze_seed": -1}, "maze_seed must be"),
        ({"rooms": 2, "sealed": True}, "needs a map with a door"),
        ({"rooms": 7, "observation": "pixels"}, "at most 56 rows"),
        ({"rotate": True, "observation": "pixels"}, "rotate needs vector"),
        ({"text_map": "missing.txt"}, "existing file, got 'missing.txt'"),
    ],
)
def test_bad_settings_name_the_fault(settings, message):
    with pytest.raises(ValueError, match=message):
        make(**settings)


@pytest.mark.parametrize(
    ("actions", "action"),
    [("discrete", -1), ("discrete", 4), ("discrete", 0.5), ("continuous", [0]), ("continuous", [0, np.nan])],
)
def test_bad_actions_are_refused(actions, action):
    with pytest.raises(ValueError, match="the action must"):
        make(actions=actions).step(action)


def test_the_import_is_light():
    code = "import sys, curiogym.envs; print({'torch', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
