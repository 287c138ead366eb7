"""Finds how long a network can train on a small data set before it memorises the noise."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..common.arrays import Array
from .settings import CDRMSettings


def safe_steps(new_model: Callable[[], Any], x: Array, y: Array, settings: CDRMSettings) -> int:
    """Trains a new `CDRM` on four fifths of the rows, and watches the other fifth.

    Returns:
        `fit_steps`, unless the held-out error rises and is twice the training error. Then twice the best
        step, since the real fit's learning rate is on average half of this one's.
    """
    most_rows = settings.fit_steps * settings.batch_size / settings.safe_passes
    if not 10 <= len(x) < min(most_rows, settings.dense_rows * x.shape[1] ** 2):
        return settings.fit_steps
    model = new_model()
    held, used = np.split(model.rng.permutation(len(x)), [len(x) // 5])
    rows, unit = model.remember(x[used], y[used]), model.data.scale[model.data.outputs]
    done, errors = 0, {}
    while 2 * done < settings.fit_steps:
        steps = min(max(10, done // 3), settings.fit_steps // 2 + 1 - done)
        model.train(rows, steps)
        done += steps
        squares = np.square((model.head.moments(x)[0] - y) / unit).mean(1)
        errors[done] = squares[held].mean()
        if errors[done] > max(1.1 * min(errors.values()), 2 * squares[used].mean() + 1e-4):
            return 2 * min(errors, key=errors.__getitem__)
    return settings.fit_steps
