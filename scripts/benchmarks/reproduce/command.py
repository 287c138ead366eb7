"""`curiogym reproduce`: the CDRM paper's figures and tables, with the published figures alongside."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass

from ....curiosity import ESTIMATORS
from ....curiosity.common.names import look_up
from .experiments import Experiments
from .tables import write_table

Part = Literal["toy", "room", "walk", "dynamics", "dimensions", "cost", "ablation", "paper"]


@dataclass(frozen=True)
class ReproduceSettings:
    """Reproduces the CDRM paper beside ten other estimators. All of it takes about 25 minutes on one core.

    Attributes:
        out: The folder for the pictures, and for each part's table (.md) and per-seed figures (.json).
        parts: toy: Figures 2 to 4. room: Table 2. walk: the same from a walk around a hidden room. dynamics:
            the same on two Gymnasium envs. dimensions: the room in up to 16. cost: Table 1, measured.
            ablation: CDRM's defaults, undone one at a time. paper: CDRM's paper preset.
        seeds: How many seeds, from 0.
        methods: The estimators to compare in room, walk, dynamics and cost.
        shrink: Divides the rows and the training steps, for a quick look.
    """

    out: Path = Path("runs/reproduce")
    parts: tuple[Part, ...] = get_args(Part)
    seeds: PositiveInt = 5
    methods: tuple[str, ...] = tuple(ESTIMATORS)
    shrink: Annotated[int, Field(ge=1, le=100)] = 1

    def __post_init__(self) -> None:
        if not (self.parts and self.methods):
            raise ValueError("parts and methods must each name at least one")
        for method in self.methods:
            look_up("method", method, ESTIMATORS)


def main(settings: ReproduceSettings) -> None:
    """Runs the parts in turn. Each is printed and written as soon as it is done."""
    experiments = Experiments(settings.out, settings.seeds, settings.methods, settings.shrink)
    settings.out.mkdir(parents=True, exist_ok=True)
    for part in settings.parts:
        table = write_table(list(getattr(experiments, part)()), settings.out / part)
        print(f"## {part}\n\n{table}", flush=True)
    print(f"Written to {settings.out}")
