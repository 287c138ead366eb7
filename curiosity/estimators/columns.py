"""Turns a table with categories, dates and missing values into numbers."""

from typing import Any, Self

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from ..common.arrays import Array
from ..common.estimator import as_numbers

MAX_CATEGORIES = 64
"""Of one column. The others share one, with those seen once and any new ones."""


def _numbers(column: Any) -> Array:
    if column.dtype.kind in "mM":
        return as_numbers(column.to_numpy(column.dtype.base))
    return column.to_numpy(float, na_value=np.nan)


def _label(value: Any) -> str:
    """One missing value turns a column's integers into floats, which are still the same categories."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


class ColumnEncoder:
    """Imputes and flags missing numbers, and one-hot encodes the other columns of a data frame.

    A flag that was never raised in training, for a missing number or a new category, puts a row outside the
    data, so its interval widens.
    """

    def fit(self, table: Any) -> Self:
        dtypes = table.infer_objects().dtypes if hasattr(table, "iloc") else [table.dtype] * table.shape[1]
        self.numeric = np.array([dtype.kind in "biufmM" for dtype in dtypes])
        numbers, labels = self._split(table)
        if numbers.size:
            self.imputer = (
                SimpleImputer(strategy="median", keep_empty_features=True)
                .set_output(transform="default")
                .fit(numbers)
            )
        if labels.size:
            self.one_hot = (
                OneHotEncoder(
                    handle_unknown="infrequent_if_exist",
                    min_frequency=2,
                    max_categories=MAX_CATEGORIES,
                    sparse_output=False,
                )
                .set_output(transform="default")
                .fit(labels)
            )
        self.ever_missing = np.isnan(numbers).any(0)
        return self

    def transform(self, table: Any) -> Array:
        numbers, labels = self._split(table)
        missing = np.isnan(numbers)
        filled = self.imputer.transform(numbers) if self.numeric.any() else numbers
        hot = np.zeros((len(labels), 0)) if self.numeric.all() else self.one_hot.transform(labels)
        unseen = missing[:, ~self.ever_missing].any(1) | (hot.sum(1) < labels.shape[1])
        return np.column_stack([filled, missing[:, self.ever_missing], hot, unseen])

    def _split(self, table: Any) -> tuple[Array, Array]:
        """The numeric columns, and the others as text."""
        if not hasattr(table, "iloc"):
            return table[:, self.numeric], np.vectorize(_label, [object])(table[:, ~self.numeric])
        numbers = [_numbers(table.iloc[:, i].infer_objects()) for i in np.flatnonzero(self.numeric)]
        labels = table.iloc[:, ~self.numeric].astype(object).to_numpy(na_value=np.nan)
        return np.reshape(numbers, (len(numbers), len(table))).T, np.vectorize(_label, [object])(labels)
