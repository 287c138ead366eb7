"""The experiments of `curiogym reproduce`. Each yields the records of one table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ....curiosity import CDRM, ESTIMATORS, Estimate, Estimator
from ....curiosity.cdrm import Langevin
from ....envs.datasets import TOY_NOISE, Dataset, env_dynamics, paper_room, toy, walked_room
from ..common import timed
from .figures import draw_slices, draw_toy
from .tables import Record, accuracy, detection, disentanglement, noise_levels

TABLE_2 = ("AU AUROC", "AU AUPRC", "EU AUROC", "EU AUPRC")
PUBLISHED = {
    "cdrm": (0.8876, 0.7170, 0.9981, 0.9961),
    "gp": (0.0596, 0.1971, 0.7692, 0.5539),
    "dropout": (0.5893, 0.3368, 0.9056, 0.8396),
    "ensemble": (0.4966, 0.2921, 0.6243, 0.3925),
    "evidential": (0.7902, 0.7673, 0.7034, 0.6801),
    "bnn": (0.5886, 0.3413, 0.8962, 0.8217),
    "dps": (0.4230, 0.1651, 0.6537, 0.7687),
}
PUBLISHED_TOY = {
    "AU clean": (0.038, 0.037, 0.047, 0.038, 0.042),
    "AU noisy": (0.301, 0.277, 0.301, 0.279, 0.292),
}
ABLATIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "plain loss": {"nce": False},
    "Equation 5": {"closed_form": False, "inference": Langevin(samples=20, steps=10, step_size=0.5, noise=1)},
    "alpha 0.4": {"alpha": 0.4},
}


@dataclass(frozen=True)
class Fit:
    """A fitted model, its estimate for a data set's queries, and the processor time of both."""

    model: Any
    estimate: Estimate
    times: dict[str, float]


class Experiments:
    """Has one method for each part."""

    def __init__(self, out: Path, seeds: int, methods: tuple[str, ...], shrink: int) -> None:
        self.out, self.seeds, self.methods, self.shrink = out, range(seeds), methods, shrink
        # Compiling and first imports are no part of a fit's time.
        CDRM(0, fit_steps=1).fit(np.eye(2), [0, 1]).predict(np.eye(2))

    def _fit(self, method: str, data: Dataset, seed: int, **settings: Any) -> Fit:
        make: Callable = partial(ESTIMATORS[method], seed, **settings)
        model = make()
        if steps := getattr(getattr(model, "settings", model), "fit_steps", None):
            model = make(fit_steps=steps // self.shrink)
        _, fit_time = timed(model.fit, data.x, data.y)
        estimate, query_time = timed(model.predict, data.queries)
        return Fit(model, estimate, {"fit s": fit_time, "query µs": 1e6 * query_time / len(data.queries)})

    def _compare(self, make: Callable[..., Dataset], rows: int, **labels: str) -> Iterator[Record]:
        """Each method as it is, and each baseline again with no AU where CDRM's gate finds no data."""
        for seed in self.seeds:
            data = make(seed, rows // self.shrink)
            gate = CDRM(seed, fit_steps=1, alpha=0).fit(data.x, data.y)
            has_data = gate.predict(data.queries).epistemic < 1
            for method in self.methods:
                estimate = self._fit(method, data, seed).estimate
                figures = disentanglement(data, estimate) | accuracy(data, estimate)
                yield Record(labels | {"method": method}, seed, figures)
                if method != "cdrm":
                    gated = detection("AU", data.noisy, estimate.aleatoric * has_data)
                    yield Record(labels | {"method": f"{method} + gate"}, seed, gated)

    def room(self) -> Iterator[Record]:
        yield from self._compare(paper_room, 30_000)
        for method, figures in PUBLISHED.items():
            yield Record({"method": f"{method}, published"}, 0, dict(zip(TABLE_2, figures, strict=True)))

    def walk(self) -> Iterator[Record]:
        return self._compare(walked_room, 30_000)

    def dynamics(self) -> Iterator[Record]:
        for env_id in ("Pendulum-v1", "Acrobot-v1"):
            yield from self._compare(partial(env_dynamics, env_id), 10_000, env=env_id)

    def dimensions(self) -> Iterator[Record]:
        rooms = [(4, False), (8, False), (16, False), (2, True), (4, True), (8, True)]
        for (dimensions, rotated), seed in product(rooms, self.seeds):
            data = paper_room(seed, 30_000 // self.shrink, dimensions, rotated)
            for method in ("cdrm", "bins", "knn"):
                labels = {"room": f"{dimensions}-D" + ", rotated" * rotated, "method": method}
                yield Record(labels, seed, disentanglement(data, self._fit(method, data, seed).estimate))

    def cost(self) -> Iterator[Record]:
        """From one seed. `dense kB` is the paper's full grid of flags at 100 bins an axis."""
        sizes = [(1_000, 2), (30_000, 2), (300_000, 2), (30_000, 16)]
        for method, (rows, dimensions) in product(self.methods, sizes):
            data = paper_room(0, rows // self.shrink, dimensions)
            fit = self._fit(method, data, 0)
            dense = {"dense kB": 100.0 ** (dimensions + 1) / 8e3} if method == "bins" else {}
            labels = {"method": method, "rows": f"{len(data.x):,}", "inputs": str(dimensions)}
            yield Record(labels, 0, fit.times | {"kB": _saved_bytes(fit.model) / 1e3} | dense)

    def toy(self) -> Iterator[Record]:
        for seed in self.seeds:
            single, double = (toy(seed, 2000 // self.shrink, multimodal) for multimodal in (False, True))
            one, two = (self._fit("cdrm", data, seed) for data in (single, double))
            figures = noise_levels(single, one.estimate) | _gap(single, one.estimate)
            counts = (one.model.modes(single.queries[~single.missing]).weight > 0).sum(1)
            yield Record({"problem": "unimodal"}, seed, figures | {"one mode": float(np.mean(counts == 1))})
            yield Record({"problem": "multimodal"}, seed, _gap(double, two.estimate) | _modes(double, two))
            if seed == 0:
                draw_toy(single, one.model, self.out / "toy_unimodal.png")
                draw_toy(double, two.model, self.out / "toy_multimodal.png")
                slices = [(single, one.model, -0.7), (single, one.model, 0.9), (double, two.model, -0.7)]
                draw_slices(slices, self.out / "toy_slices.png")
        for run, levels in enumerate(zip(*PUBLISHED_TOY.values(), strict=True)):
            figures = dict(zip(PUBLISHED_TOY, levels, strict=True))
            yield Record({"problem": "unimodal, published"}, run, figures)

    def ablation(self) -> Iterator[Record]:
        return self._variants(ABLATIONS)

    def paper(self) -> Iterator[Record]:
        return self._variants({"paper preset": {"preset": "paper"}})

    def _variants(self, variants: dict[str, dict[str, Any]]) -> Iterator[Record]:
        """Table 2's figures on the room, the share of its noisy rows that are valid, and AU on the toy."""
        for (name, settings), seed in product(variants.items(), self.seeds):
            room, line = paper_room(seed, 30_000 // self.shrink), toy(seed, 2000 // self.shrink)
            fit = self._fit("cdrm", room, seed, **settings)
            levels = noise_levels(line, self._fit("cdrm", line, seed, **settings).estimate)
            figures = disentanglement(room, fit.estimate) | accuracy(room, fit.estimate)
            valid = fit.model.membership(room.x, room.y) > fit.model.settings.alpha
            figures["noise valid"] = float(valid[room.y != 0].mean())
            yield Record({"variant": name}, seed, figures | levels | fit.times)
            if name == "default":
                ungated = fit.model.head.moments(room.queries)[1][:, 0]
                yield Record({"variant": "no gate"}, seed, detection("AU", room.noisy, ungated))


def _gap(data: Dataset, estimate: Estimate) -> dict[str, float]:
    return {"EU = 1 in the gap": float(np.mean(estimate.epistemic[data.missing] == 1))}


def _modes(data: Dataset, fit: Fit) -> dict[str, float]:
    """A value is on a mode within 0.02 of it where there is no noise, and within one sd where there is."""
    tolerance = np.where(data.noisy, TOY_NOISE, 0.02)
    on_mode = abs(abs(fit.estimate.prediction) - abs(data.expected)) < tolerance
    values = fit.model.modes(data.queries).value.T
    upper, lower = ((abs(values - sign * data.expected) < tolerance).any(0) for sign in (1, -1))
    both = upper & lower & (np.isfinite(values).sum(0) == 2)
    return {
        "on a mode": float(on_mode[~data.missing].mean()),
        "both modes, clean": float(both[data.clean].mean()),
        "both modes, noisy": float(both[data.noisy].mean()),
    }


def _saved_bytes(model: Estimator) -> int:
    with TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.pt"))
        return path.stat().st_size
