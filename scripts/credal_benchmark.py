"""Measures every figure of docs/credal.md, and draws its pictures."""

import json
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import gymnasium as gym
import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table
from stable_baselines3.common.env_util import make_vec_env

from .. import credal, envs  # noqa: F401  (registers the room)
from ..credal.branching import branch
from ..credal.policies import Actor
from ..credal.polytope import cells_of
from ..credal.pool import Pool, counted, draw_pool
from ..credal.returns import Episodes
from ..credal.samplers import Independence, Walk
from ..credal.search import search
from ..curiosity import CDRM, VecCuriosity

Part = Literal["speed", "accuracy", "lake", "heuristics", "room", "pictures"]
Rows = Iterator[dict[str, Any]]


@dataclass(frozen=True)
class CredalBenchmark:
    """Speed, accuracy and coverage of lower expectations, against exact answers."""

    parts: tuple[Part, ...] = get_args(Part)
    """What to measure."""
    seeds: int = 400
    """Seeds for cheap functions. Heuristics and real episodes get 1 in 10, and trained models 1 in 80."""
    out: Path = Path("runs/credal")
    """The folder for the tables, as JSON, and the pictures."""


class Case(NamedTuple):
    """A function of outcomes and seeds, a credal set, and the exact lower expectation."""

    f: Callable[[np.ndarray, np.ndarray], np.ndarray]
    credal_set: credal.CredalSet
    exact: float


def bowl(x: np.ndarray) -> np.ndarray:
    """A function whose least expectation is not at a vertex."""
    return np.square(x - 0.1).reshape(len(x), -1).sum(axis=1)


NORMALS = credal.Normal(mean=(-0.5, 0.5), sd=(0.8, 1.25))
CASES = {
    "x": Case(lambda x, _: x, NORMALS, -0.5),
    "(x - 0.1)^2": Case(lambda x, _: bowl(x), NORMALS, 0.64),
    "x > 1": Case(lambda x, _: x > 1, NORMALS, 0.030396),
    "pure noise": Case(lambda x, seeds: np.random.default_rng(seeds[0]).normal(size=len(x)), NORMALS, 0.0),
    "cos x": Case(lambda x, _: np.cos(x), credal.Normal(mean=(2, 10), sd=1), -np.exp(-0.5)),
    "IDM": Case(lambda p, _: p, credal.IDM(3, 10), 0.25),
    "Poisson": Case(lambda x, _: (x - 4) ** 2, credal.Poisson((2, 6)), 3.75),
}
LAKE_POLICY = (0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0)
LAKE_SET = credal.Beta(mean=(0.25, 0.55), concentration=(10, 40))
LAKE_LOWER = 0.6540  # by quadrature of `lake_value`
LANES = """
############
#.........H#
#S........H#
#.........H#
#.........H#
#.........H#
#.........H#
#.....#...H#
############
"""
ROUTES = {
    "explored": 2,
    "its edge": 4,
    "unexplored": 6,
    "unexplored, blocked": 7,
}  # the row that each follows


def lake_value(success_rate: np.ndarray) -> np.ndarray:
    """The policy's exact expected return on FrozenLake, interpolated between 401 success rates."""
    return np.interp(success_rate, *_lake_table())


@cache
def _lake_table() -> tuple[np.ndarray, np.ndarray]:
    rates, ends = np.linspace(0, 1, 401), np.zeros((2, 16, 16))
    for rate in (0, 1):  # the chances of each move are linear in the rate
        lake: Any = gym.make("FrozenLake-v1", success_rate=rate).unwrapped
        for state, action in enumerate(LAKE_POLICY):
            for chance, target, _, _ in lake.P[state][action]:
                ends[rate, state, target] += chance
    moves = ends[0] + rates[:, None, None] * (ends[1] - ends[0])
    return rates, np.linalg.matrix_power(moves, 100)[:, 0, 15]


def cube(dimension: int) -> credal.Product:
    """Unit Normals with each mean in [-0.5, 0.5]; their points are their outcomes."""
    return credal.Product(**{f"x{axis}": credal.Normal(mean=(-0.5, 0.5), sd=1) for axis in range(dimension)})


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def _rmse(values: Any, exact: float) -> float:
    return float(np.sqrt(np.mean(np.square(np.subtract(values, exact)))))


def _summary(results: list[credal.Lower], exact: float) -> dict[str, Any]:
    leaves, (low, high) = [r.leaf_min for r in results], np.transpose([r.interval for r in results])
    return {
        "seeds": len(results),
        "leaf_min bias": np.mean(leaves) - exact,
        "leaf_min RMSE": _rmse(leaves, exact),
        "value RMSE": _rmse([r.value for r in results], exact),
        "coverage": np.mean((low <= exact) & (exact <= high)),
        "width": np.median(high - low),
    }


def _compared(case: Case, n: int, seeds: int) -> dict[str, Any]:
    """Summarise branching, and give the RMSE of each rival on the same seeds."""

    def run(method: str) -> list[credal.Lower]:
        estimate = partial(credal.lower_expectation, case.f, case.credal_set, n=n, method=method, seeded=True)
        return [estimate(seed=seed) for seed in range(seeds)]

    results, seconds = _timed(partial(run, "branching"))
    row = _summary(results, case.exact) | {"ms": 1000 * seconds / seeds}
    for method in ("importance", "grid", "common"):
        results, seconds = _timed(partial(run, method))
        row |= {
            method: _rmse([r.leaf_min for r in results], case.exact),
            f"{method} ms": 1000 * seconds / seeds,
        }
    return row


def speed(settings: CredalBenchmark) -> Rows:
    """CPU seconds after compilation: medians of 5 seeds, and the first one's enumeration where feasible."""
    for d, n in [
        (1, 10**3),
        (1, 10**5),
        (2, 10**3),
        (2, 10**4),
        (2, 10**5),
        (3, 10**3),
        (3, 10**4),
        (4, 300),
    ]:
        cells = cells_of(cube(d).vertices)
        pools = [draw_pool(bowl, cube(d), n, np.random.default_rng(seed)) for seed in range(5)]
        found, seconds = zip(*(_timed(partial(search, pool, cells)) for pool in pools), strict=True)
        row = {"d": d, "n": n, "search": np.median(seconds), "splits": np.median([f.splits for f in found])}
        if n ** (d + 1) <= 10**9:
            branch(Independence(pools[0]), cells, max_splits=1)
            leaves, plain = _timed(partial(branch, Independence(pools[0]), cells))
            row |= {
                "enumeration": plain,
                "leaves": len(leaves),
                "error": abs(leaves.means.min() - found[0].value),
            }
        yield row


def accuracy(settings: CredalBenchmark) -> Rows:
    """Errors and coverage on cheap functions."""
    for name, case in CASES.items():
        yield {"case": name, "n": 2000} | _compared(case, 2000, settings.seeds)
    for name, case in CASES.items():
        estimate = partial(credal.lower_expectation, case.f, case.credal_set, n=300, seeded=True)
        yield {"case": name, "n": 300} | _summary(
            [estimate(seed=s) for s in range(settings.seeds)], case.exact
        )


def lake(settings: CredalBenchmark) -> Rows:
    """FrozenLake, from real episodes, and over more seeds from returns drawn with their exact chance."""

    def drawn(x: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        return np.random.default_rng(seeds[0]).random(len(x)) < lake_value(x)

    real = partial(credal.lower_return, LAKE_POLICY.__getitem__, "FrozenLake-v1", {"success_rate": LAKE_SET})
    for n in (1000, 4000):
        row = _compared(Case(drawn, LAKE_SET, LAKE_LOWER), n, settings.seeds)
        yield {"returns": "drawn", "episodes": n} | row
        seeds = range(max(settings.seeds // 10, 1))
        results, seconds = zip(*(_timed(partial(real, episodes=n, seed=seed)) for seed in seeds), strict=True)
        timing = {"ms": 1000 * np.mean(seconds), "search share": row["ms"] / 1000 / np.mean(seconds)}
        yield {"returns": "real", "episodes": n} | _summary(list(results), LAKE_LOWER) | timing


def heuristics(settings: CredalBenchmark) -> Rows:
    """What postponing and racing do to the least leaf, against the plain chain on the same random numbers."""
    normals = credal.Normal(mean=(-1, 1), sd=1)
    cells, seeds = cells_of(normals.vertices), range(max(settings.seeds // 10, 2))
    trials: list[tuple[str, Callable[[np.ndarray], np.ndarray], int, list[dict[str, Any]]]] = [
        ("x", np.ravel, 500, [{"postpone": 1}, {"postpone": 3}, {"race": True}]),
        ("(x - 0.1)^2", bowl, 2000, [{"postpone": 1}, {"race": True}]),
    ]

    def least(proposal: str, f: Any, n: int, seed: int, **options: Any) -> tuple[float, int]:
        rng = np.random.default_rng(seed)
        pooled = proposal == "pool"
        sampler = (
            Independence(draw_pool(f, normals, n, rng))
            if pooled
            else Walk(f, normals, counted(n, 30, 1), rng)
        )
        leaves = branch(sampler, cells, **options)
        return leaves.means.min(), leaves.work

    for proposal in ("pool", "lattice"):
        for name, f, n, variants in trials:
            plain = np.array([least(proposal, f, n, seed) for seed in seeds])
            for options in variants:
                means, work = np.transpose([least(proposal, f, n, seed, **options) for seed in seeds])
                shifts = means - plain[:, 0]
                yield {"proposal": proposal, "f": name, "n": n, "heuristic": str(options)} | {
                    "shift": shifts.mean(),
                    "its error": shifts.std(ddof=1) / np.sqrt(len(shifts)),
                    "minimum changed": np.mean(np.abs(shifts) > 1e-12),
                    "less work": plain[:, 1].sum() / work.sum(),
                }


def room(settings: CredalBenchmark) -> Rows:
    """Imagined returns against real ones, in models that have seen little but the top of a room."""
    models = [lane_models(seed) for seed in range(max(settings.seeds // 80, 1))]
    for route, row in ROUTES.items():
        real = Episodes(Actor(partial(follow, row)), lanes)({}, np.arange(2000)).mean()
        for kind in ("fitted", "online"):
            found = [imagined_lanes(model[kind], route, seed=seed) for seed, model in enumerate(models)]
            yield {"route": route, "real": real, "model": kind, "seeds": len(found)} | {
                "lower": np.mean([envelope.lower for envelope in found]),
                "upper": np.mean([envelope.upper for envelope in found]),
                "low end held": sum(int(envelope.interval[0] <= real) for envelope in found),
                "high end held": sum(int(real <= envelope.interval[1]) for envelope in found),
            }


def lanes() -> gym.Env:
    """A slippery room with the goal along its right side."""
    return gym.make("curiogym/Room-v0", text_map=LANES, tv="none", slip=0.2, max_episode_steps=24)


def follow(row: int, obs: np.ndarray) -> int:
    """Go to a row of the room, and along it to the right."""
    offset = (obs[1] + 1) * 4.5 - (row + 0.5)
    return 0 if abs(offset) < 0.6 else 3 if offset > 0 else 1


def imagined_lanes(model: Any, route: str, **options: Any) -> credal.Envelope:
    """The imagined chance of reaching the hidden room by a route."""

    def arrived(obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
        return (next_obs[:, 0] + 1) * 6 >= 10

    policy, env = partial(follow, ROUTES[route]), lanes()
    return credal.imagined_return_bounds(
        policy, model, env, arrived, arrived, (0, 1), predicts="change", **options
    )


def lane_models(seed: int, steps: int = 2000, **cdrm_settings: Any) -> dict[str, Any]:
    """A fitted CDRM and a bonus's online one, from the same steps of 16 erratic agents in the top rows."""
    env, rng = VecCuriosity(make_vec_env(lanes, 16, seed), seed=seed), np.random.default_rng(seed)
    obs: Any = env.reset()
    x, y = [], []
    for _ in range(steps):
        keen = [follow(int(rng.integers(1, 4)), one) for one in obs]
        action = np.where(rng.random(16) < 0.3, rng.integers(4, size=16), keen)
        after, _, _, infos = env.step(action)
        reached = [info.get("terminal_observation", one) for info, one in zip(infos, after, strict=True)]
        x.append(np.hstack([obs, np.eye(4)[action]]))
        y.append(np.array(reached) - obs)
        obs = after
    fitted = CDRM(seed=seed, **cdrm_settings).fit(np.vstack(x), np.vstack(y))
    return {"fitted": fitted, "online": env.curiosity.bonus.world}


def pictures(settings: CredalBenchmark) -> Rows:
    """The split polytope and the branching chain of the FrozenLake example."""

    def pool_of(credal_set: credal.CredalSet, n: int, burn_in: int) -> Pool:
        rng = np.random.default_rng(0)
        return draw_pool(lambda points: lake_value(credal_set.outcomes(points)), credal_set, n, rng, burn_in)

    figure = Figure(figsize=(11, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    _draw_polytope(left, pool_of(LAKE_SET, 60, 10))
    _draw_chains(right, pool_of(LAKE_SET, 30, 0))
    figure.savefig(settings.out / "credal-branching.png", dpi=90)
    yield {"picture": str(settings.out / "credal-branching.png")}


def _draw_polytope(axes: Any, pool: Pool) -> None:
    leaves, polygons = branch(Independence(pool), cells_of(LAKE_SET.vertices)), []
    for leaf in range(len(leaves)):
        corners = np.array([_beta_shapes(vertex) for vertex in leaves.vertices(leaf)])
        polygons.append(corners[np.argsort(np.arctan2(*(corners - corners.mean(axis=0)).T))])
    shapes = axes.add_collection(
        PolyCollection(polygons, array=leaves.means, edgecolors="white", linewidths=0.25)
    )
    least = _beta_shapes(search(pool, cells_of(LAKE_SET.vertices)).eta)
    axes.plot(*least, "*", color="crimson", markersize=13, markeredgecolor="white", label="least leaf")
    axes.figure.colorbar(shapes, label="chain mean")
    axes.set(xlabel="a", ylabel="b", title=f"The set of Beta(a, b) after 60 steps: {len(leaves)} leaves")
    axes.legend(frameon=False)


def _draw_chains(axes: Any, pool: Pool) -> None:
    cells, rates = cells_of(LAKE_SET.vertices), LAKE_SET.outcomes(pool.points)
    leaves = branch(Independence(pool), cells)
    paths = np.array([pool.chain(leaves.vertices(leaf).mean(axis=0)) for leaf in range(len(leaves))])
    for t in range(1, paths.shape[1]):
        for move, count in zip(*np.unique(paths[:, t - 1 : t + 1], axis=0, return_counts=True), strict=True):
            axes.plot(
                [t - 1, t], rates[move], color="steelblue", linewidth=0.5 + 4 * count / len(paths), alpha=0.7
            )
    axes.plot(rates[pool.chain(search(pool, cells).eta)], color="crimson", linewidth=1.2, label="least leaf")
    axes.plot(rates, ".", color="black", label="shared proposals")
    axes.set(
        xlabel="step", ylabel="success rate", title=f"The first 30 steps: {len(leaves)} chains part and meet"
    )
    axes.margins(y=0.15)
    axes.legend(frameon=False, ncols=2, loc="lower left")


def _beta_shapes(eta: np.ndarray) -> tuple[float, float]:
    member = LAKE_SET.parameters(eta)
    return member["mean"] * member["concentration"], (1 - member["mean"]) * member["concentration"]


def main(settings: CredalBenchmark) -> None:
    """Run the chosen parts; print each table and save it."""
    if settings.seeds < 1:
        raise ValueError(f"seeds must be at least 1, got {settings.seeds}")
    settings.out.mkdir(parents=True, exist_ok=True)
    parts = {part.__name__: part for part in (speed, accuracy, lake, heuristics, room, pictures)}
    credal.lower_expectation(bowl, NORMALS)  # compiles
    for name in settings.parts:
        with warnings.catch_warnings(action="ignore", category=credal.ConvergenceWarning):
            rows = list(parts[name](settings))
        (settings.out / f"{name}.json").write_text(json.dumps({"version": 1, "rows": rows}, indent=1))
        columns = list(dict.fromkeys(column for row in rows for column in row))
        table = Table(*columns, title=name, box=None)
        for row in rows:
            cells = (row.get(column, "") for column in columns)
            table.add_row(*(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells))
        Console(width=220).print(table)
