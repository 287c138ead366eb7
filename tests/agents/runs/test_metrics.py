from itertools import count

import gymnasium as gym
import pytest
import torch
from stable_baselines3 import A2C
from toy_tasks import quick

from curiogym.agents import load_run, resume, train
from curiogym.agents.runs import metrics


def evaluating(monkeypatch, returns, **changes):
    """A run whose evaluations, one every 16 steps, have these returns. Training episodes all return 1."""
    build, pays = metrics.make_env, iter(returns)
    monkeypatch.setattr(metrics, "make_env", lambda settings: build(settings, pay=next(pays)))
    return train(quick(eval_every=16, eval_episodes=1, steps=256, **changes))


def test_three_evaluations_in_a_row_solve_a_run_at_the_first_of_them(monkeypatch):
    returns = [0, 1, 1, 0, 2, 3, 4]
    result = evaluating(monkeypatch, returns, success_return=1, stop_when_solved=True)
    assert [(row["steps"], row["eval_return"]) for row in result.curve] == list(zip(count(16, 16), returns))
    assert (result.final["solved_at"], result.final["episodes_to_solve"]) == (80, 20)


@pytest.mark.parametrize(("success_return", "solved_at"), [(1, None), (None, 200)])
def test_training_episodes_solve_an_evaluated_run_only_if_it_has_no_return_to_reach(
    success_return, solved_at, monkeypatch
):
    assert evaluating(monkeypatch, [0] * 16, success_return=success_return).final["solved_at"] == solved_at


def test_seconds_count_training_and_not_evaluation(monkeypatch):
    steps, script = [], gym.make("toy_tasks:Script-v0").unwrapped.__class__
    step = script.step
    monkeypatch.setattr(script, "step", lambda *args: steps.append(1) or step(*args))
    monkeypatch.setattr(metrics.time, "process_time", lambda: len(steps))
    final = train(quick(eval_every=16, steps=256)).final
    assert (final["seconds_to_solve"], final["process_seconds"], len(steps)) == (200, 256, 256 + 16 * 5 * 4)


@pytest.mark.parametrize(
    "changes",
    [
        {"env": "MountainCar-v0", "bonus": "cdrm", "normalize_observations": True},
        {"env": "Pendulum-v1", "algorithm": "sac", "algorithm_kwargs": {"learning_starts": 64}},
    ],
)
def test_evaluation_leaves_training_as_it_was(changes, tmp_path):
    for every in 0, 50:
        train(quick(eval_every=every, eval_episodes=2, **changes), tmp_path / str(every))
    plain, evaluated = (load_run(tmp_path / name).model.policy.state_dict() for name in ("0", "50"))
    torch.testing.assert_close(evaluated, plain, rtol=0, atol=0)


def test_cells_are_counted_over_all_envs_and_across_a_resume(tmp_path):
    assert train(quick(wrappers=["toy_tasks:NumberedCells"]), tmp_path).final["cells"] == 2 * 4
    assert resume(tmp_path, 256).final["cells"] == 4 * 4


def test_an_imported_algorithm_gets_none_of_our_defaults_and_resumes(tmp_path):
    train(quick(algorithm="stable_baselines3:A2C", algorithm_kwargs={"n_steps": 4}), tmp_path)
    resume(tmp_path, 256)
    model = load_run(tmp_path).model
    assert (type(model), model.ent_coef, model.n_steps, model.num_timesteps) == (A2C, 0, 4, 256)
