"""CDRM's settings, and the preset that follows the paper."""

from dataclasses import dataclass
from typing import Any, Literal

from ..common.estimator import require_counts, require_positive
from .langevin import Langevin

NEGATIVES = Langevin(steps=1, step_size=0.5, noise=2.0)
INFERENCE = Langevin(steps=5, step_size=1.0, noise=0.0)


@dataclass(frozen=True)
class CDRMSettings:
    """The keyword arguments of `CDRM`. Lengths along y are in its standard deviations.

    Attributes:
        head: `"bumps"`: a trunk reads x and emits bumps over y. `"mlp"`: one perceptron reads x and y.
        nce: Whether the loss allows for the negatives' own density. Needs bumps.
        closed_form: Whether EU and AU come from counts and moments, or from Equation 5. Needs bumps.
        hidden: The sizes of the hidden layers.
        bumps: How many modes an output can have.
        min_width: Of a bump. Finer noise is reported as 0.
        joint: Whether the outputs share their modes. By default they do if there are at most four.
        autoregressive: Whether output d may lean directly on input d, as a change does on its feature.
        mean_weight: Of the squared error of the landscape's mean, added to the loss. Needs bumps.
        fit_steps: The most steps of `fit`, over which the learning rate falls to 0. Small data get fewer.
        stream_steps: Gradient steps of each `partial_fit`.
        batch_size: Rows in a step.
        learning_rate: Adam's.
        negatives: The chains that make negatives in training.
        inference: The chains that search for valid outputs.
        alpha: An output is valid where phi is above this.
        centres: How many weighted centres stand for the inputs seen.
        bandwidth: Of Equation 5's kernel, as a share of each input's range.
        device: Where the network trains.
    """

    head: Literal["bumps", "mlp"] = "bumps"
    nce: bool = True
    closed_form: bool = True
    hidden: tuple[int, ...] = (128, 128)
    bumps: int = 5
    min_width: float = 0.003
    joint: bool | None = None
    autoregressive: bool = False
    mean_weight: float = 0.0
    fit_steps: int = 2000
    stream_steps: int = 20
    batch_size: int = 256
    learning_rate: float = 6e-3
    negatives: Langevin = NEGATIVES
    inference: Langevin = INFERENCE
    alpha: float = 0.05
    centres: int = 4096
    bandwidth: float = 0.1
    device: str = "cpu"

    def __post_init__(self) -> None:
        for name in ("negatives", "inference"):
            if isinstance(chains := getattr(self, name), dict):
                object.__setattr__(self, name, Langevin(**chains))
        require_counts(bumps=self.bumps, batch_size=self.batch_size, hidden=min(self.hidden, default=1))
        require_counts(fit_steps=self.fit_steps, stream_steps=self.stream_steps, centres=self.centres)
        require_positive(min_width=self.min_width, learning_rate=self.learning_rate, bandwidth=self.bandwidth)
        object.__setattr__(self, "hidden", tuple(self.hidden))
        if not 0 <= self.alpha < 1:
            raise ValueError(f"alpha must be at least 0 and below 1, got {self.alpha}")
        if self.centres < 2:
            raise ValueError(f"centres must be at least 2, got {self.centres}")
        if self.head not in ("bumps", "mlp"):
            raise ValueError(f"head must be 'bumps' or 'mlp', got {self.head!r}")
        if self.head == "mlp" and (self.nce or self.closed_form or self.mean_weight):
            raise ValueError("head='mlp' needs nce=False, closed_form=False and mean_weight=0")
        if self.nce and not self.negatives.noise:
            raise ValueError("nce needs negatives with a noise above 0")


PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "head": "mlp",
        "nce": False,
        "closed_form": False,
        "hidden": (64, 128, 64),
        "fit_steps": 1000,
        "batch_size": 64,
        "negatives": Langevin(samples=32, steps=10, step_size=0.1, noise=0.01),
        "inference": Langevin(samples=100, steps=50, step_size=0.01, noise=0.01),
        "alpha": 0.4,
    },
}
