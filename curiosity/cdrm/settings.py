"""CDRM's settings, and the preset that follows the paper."""

from dataclasses import dataclass
from typing import Any, Literal

from ..common.validation import Count, Flag, NonNegative, Plural, Positive, Share, check_fields
from .langevin import Langevin

NEGATIVES = Langevin(steps=1, step_size=0.5, noise=2.0)
INFERENCE = Langevin(steps=5, step_size=1.0, noise=0.0)


@dataclass(frozen=True)
class CDRMSettings:
    """The keyword arguments of `CDRM`. Lengths along y are in its standard deviations.

    Attributes:
        head: `"bumps"`: a trunk reads x and emits a Gaussian mixture over y. `"mlp"`: one perceptron
            reads x and y.
        nce: Whether the loss allows for the negatives' own density. Needs the mixture.
        closed_form: Whether EU and AU come from counts and moments, or from Equation 5. Needs the mixture.
        hidden: The sizes of the hidden layers.
        bumps: How many modes an output can have.
        min_width: Of a component. Finer noise is reported as 0.
        joint: Whether the outputs share their modes. By default they do if there are at most four.
        autoregressive: Whether output d may depend directly on input d, as a change does on its feature.
        mean_weight: Of the squared error of the mixture's mean, added to the loss. Needs the mixture.
        weight_prior: Of a Dirichlet prior on the components' weights, which fades over `fit`. Without it, a
            component that loses all its weight early gets no gradient, and never returns. Needs `nce`.
        fit_steps: The most steps of `fit`, over which the learning rate falls to 0. Small data get fewer.
        stream_steps: Gradient steps of each `partial_fit`.
        batch_size: Rows in a step.
        learning_rate: Adam's.
        negatives: The chains that make negatives in training.
        negative_inputs: Whether those chains move x as well as y, so that phi falls where there is no data.
            Needs the perceptron, and has no effect on images.
        inference: The chains that search for valid outputs.
        alpha: An output is valid where phi is above this.
        centres: How many weighted centres stand for the inputs seen.
        gated: Whether counts find their own bandwidth, and are 0 where the data end. If not, they are taken
            in the metric that `set_metric` gives, as for a stream of states, and rows are not preprocessed.
        kernel_floor: Without the gate, kernel values below this count as 0, or a much visited room would hide
            the new one behind its wall.
        max_groups: Of more outputs than this, each step draws negatives for a random few, to bound its cost.
        max_outliers: Up to this share of the rows are left out if their outputs lie far beyond all others.
        cross_validate: Whether `fit` learns a trend by cross-validation, and trains the mixture on held-out
            residuals. By default it does on a small table, unless held-out rows favour the plain mixture.
        safe_passes: The data are small if `fit` would pass over them more often than this...
        dense_rows: ...and have fewer rows than this times the square of the number of inputs. More lie too
            close together to be memorised.
        bandwidth: Of Equation 5's kernel, as a share of each input's range.
        device: Where the network trains.
    """

    head: Literal["bumps", "mlp"] = "bumps"
    nce: Flag = True
    closed_form: Flag = True
    hidden: tuple[Count, ...] = (128, 128)
    bumps: Count = 5
    min_width: Positive = 0.003
    joint: Flag | None = None
    autoregressive: Flag = False
    mean_weight: NonNegative = 0.0
    weight_prior: NonNegative = 0.01
    fit_steps: Count = 2000
    stream_steps: Count = 20
    batch_size: Count = 256
    learning_rate: Positive = 6e-3
    negatives: Langevin = NEGATIVES
    negative_inputs: Flag = False
    inference: Langevin = INFERENCE
    alpha: Share = 0.05
    centres: Plural = 4096
    bandwidth: Positive = 0.1
    device: Any = "cpu"
    gated: Flag = True
    kernel_floor: Share = 0.1
    max_groups: Count = 32
    max_outliers: Share = 0.02
    cross_validate: Flag | None = None
    safe_passes: Positive = 20.0
    dense_rows: Count = 2000

    def __post_init__(self) -> None:
        check_fields(self)
        if self.head == "mlp" and (self.nce or self.closed_form or self.mean_weight):
            raise ValueError("head='mlp' needs nce=False, closed_form=False and mean_weight=0")
        if self.negative_inputs and self.head != "mlp":
            raise ValueError("negative_inputs needs head='mlp'")
        if self.cross_validate and not (self.closed_form and self.gated):
            raise ValueError("cross_validate needs closed_form=True and gated=True")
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
        "negative_inputs": True,
        "inference": Langevin(samples=100, steps=50, step_size=0.01, noise=0.01),
        "alpha": 0.4,
    },
}
