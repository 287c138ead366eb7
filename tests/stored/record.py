"""Saves every case with the installed release, with what it answered: `python record.py format-N.tar.xz`.

`python record.py images/format-N.tar.xz` saves the baselines on images.
"""

import dataclasses
import sys
import tarfile
import tempfile
from pathlib import Path

import cases
import numpy as np
import torch

from curiogym.agents import RunSettings, load_run, make_agent, train
from curiogym.curiosity import VecCuriosity

LATER_STEPS = 140


def record_bonus(folder, task, steps, settings):
    env = VecCuriosity(cases.grids(task), seed=0, **settings)
    env.reset()
    cases.play(env, 0, steps)
    curiosity, world = env.curiosity, env.curiosity.bonus.world
    curiosity.save(folder / "curiosity.pt")
    return {
        "steps": curiosity.steps,
        "weight": curiosity.weight,
        "masked": [] if world is None else world.masked.copy(),
        "scores": curiosity.bonus.score(cases.probe(curiosity)),
        "later_rewards": cases.play(env, steps, steps + LATER_STEPS),
    }


def record_estimator(folder, cls, settings, shape):
    model, queries = cls(seed=0, **settings), cases.table(shape or (2,), seed=1)[0][:16]
    answers = dataclasses.asdict(model.fit(*cases.table(shape)).predict(queries)) if shape else {}
    model.save(folder / "estimator.pt")
    later = model.partial_fit(*cases.table(shape or (2,), seed=2)).predict(queries)
    return answers | {f"later_{name}": value for name, value in dataclasses.asdict(later).items()}


def record_agent(folder, algorithm, task, steps, arguments):
    model = make_agent(algorithm, env := cases.curious(task), seed=0, **arguments).learn(steps)
    model.save(folder / "agent.zip")
    answers = {"actions": model.predict(cases.observations(task), deterministic=True)[0]}
    if hasattr(model, "replay_buffer"):
        model.save_replay_buffer(folder / "replay_buffer.pkl")
        env.curiosity.save(folder / "curiosity.pt")
        np.random.seed(0)  # noqa: NPY002  (SB3 samples from the global generator)
        answers["sampled_rewards"] = model.replay_buffer.sample(64).rewards.numpy()
    return answers


def record_run(folder, settings):
    result = train(settings, folder / "run")
    model = load_run(folder / "run").model
    actions = model.predict(cases.observations(settings.env), deterministic=True)[0]
    return {"actions": actions, "steps": result.final["steps"], "episodes": result.final["episodes"]}


RUNS = {
    "on-policy": RunSettings(
        "curiogym/Room-v0",
        env_kwargs={"tv": "static"},
        wrappers=("curiogym.scripts.benchmarks.suites:ScaledReward(2.0)",),
        algorithm_kwargs={"policy_kwargs": {"net_arch": [8]}},
        normalize_observations=True,
        steps=4096,
    ),
    "off-policy": RunSettings(
        "MountainCar-v0",
        wrappers=("curiogym.scripts.benchmarks.suites:SparseReward",),
        bonus="curiogym.scripts.benchmarks.control:NoEpisodic",
        algorithm="dqn",
        algorithm_kwargs={"policy_kwargs": {"net_arch": [8]}, "buffer_size": 2000, "rescore": True},
        n_envs=4,
        steps=1280,
    ),
}


def main(archive):
    torch.set_num_threads(1)
    kinds = {
        "bonuses": (record_bonus, cases.BONUSES),
        "estimators": (record_estimator, cases.ESTIMATORS),
        "agents": (record_agent, cases.AGENTS),
        "runs": (record_run, {name: [settings] for name, settings in RUNS.items()}),
    }
    if Path(archive).parent.name == "images":
        kinds = {"bonuses": (record_bonus, cases.IMAGE_BONUSES)}
    with tempfile.TemporaryDirectory() as root, tarfile.open(archive, "w:xz") as files:
        for kind, (record, table) in kinds.items():
            for name, case in table.items():
                (folder := Path(root, kind, name)).mkdir(parents=True)
                np.savez(folder / "answers.npz", **record(folder, *case))
            files.add(Path(root, kind), kind)


if __name__ == "__main__":
    main(sys.argv[1])
