"""Finds how long a network can train on a small data set before it memorises the noise."""

from typing import TYPE_CHECKING

import numpy as np

from ..common.arrays import Array

if TYPE_CHECKING:
    from .model import CDRM

SAFE_PASSES = 20
DENSE_ROWS = 2000
"""This many rows, times the square of the number of inputs, are too close together to be memorised."""


def may_memorize(x: Array, draws: int) -> bool:
    """Whether `draws` training rows drawn from `x` are a risk that a pilot can measure."""
    return 10 <= len(x) < min(draws / SAFE_PASSES, DENSE_ROWS * x.shape[1] ** 2)


def safe_steps(pilot: "CDRM", x: Array, y: Array) -> int:
    """Trains a started but untrained `pilot` on four fifths of the rows, and watches the other fifth.

    Returns:
        `fit_steps`, unless the held-out error rises and is twice the training error. Then twice the
        pilot's best step, since the real fit's learning rate is on average half the pilot's.
    """
    held, used = np.split(pilot.rng.permutation(len(x)), [len(x) // 5])
    rows, unit = pilot.remember(x[used], y[used]), pilot.scale[x.shape[1] :]
    done, errors = 0, {}
    while 2 * done < pilot.settings.fit_steps:
        steps = min(max(10, done // 3), pilot.settings.fit_steps // 2 + 1 - done)
        pilot.train(rows, steps)
        done += steps
        squares = np.square((pilot.moments(x)[0] - y) / unit).mean(1)
        errors[done] = squares[held].mean()
        if errors[done] > max(1.1 * min(errors.values()), 2 * squares[used].mean() + 1e-4):
            return 2 * min(errors, key=errors.__getitem__)
    return pilot.settings.fit_steps
