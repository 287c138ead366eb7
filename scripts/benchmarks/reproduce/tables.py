"""Scores of an estimate against a data set's truth, and tables of them."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score
from tabulate import tabulate

from ....curiosity import Estimate
from ....envs.datasets import Dataset


@dataclass(frozen=True)
class Record:
    """One seed's figures for the table row that `labels` name."""

    labels: dict[str, str]
    seed: int
    figures: dict[str, float]


def detection(name: str, truth: np.ndarray, score: np.ndarray) -> dict[str, float]:
    """How well `score` picks out the true queries. As in the paper, a missing AU counts as 0."""
    score = np.nan_to_num(score)
    return {
        f"{name} AUROC": float(roc_auc_score(truth, score)),
        f"{name} AUPRC": float(average_precision_score(truth, score)),
    }


def disentanglement(data: Dataset, estimate: Estimate) -> dict[str, float]:
    """The four figures of the paper's Table 2."""
    return detection("AU", data.noisy, estimate.aleatoric) | detection("EU", data.missing, estimate.epistemic)


def accuracy(data: Dataset, estimate: Estimate) -> dict[str, float]:
    """The mean error on clean queries in sds of y, and the share of queries with data that go unanswered."""
    errors = abs(estimate.prediction - data.expected) / data.y.std(0)
    refused = np.isnan(estimate.aleatoric)
    return {"error": _mean(errors[data.clean & ~refused]), "refused": _mean(refused[~data.missing])}


def noise_levels(data: Dataset, estimate: Estimate) -> dict[str, float]:
    """The mean AU, of those given, on the clean and on the noisy queries."""
    given = ~np.isnan(estimate.aleatoric)
    return {
        "AU clean": _mean(estimate.aleatoric[data.clean & given]),
        "AU noisy": _mean(estimate.aleatoric[data.noisy & given]),
    }


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else np.nan


def _cell(values: list[float]) -> str:
    mean = float(np.mean(values))
    if abs(mean) >= 1e6:
        return f"{mean:.0e}"
    digits = 4 if abs(mean) <= 1 else 2 if abs(mean) < 10 else 1 if abs(mean) < 100 else 0
    return f"{mean:.{digits}f}" + (f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else "")


def write_table(records: list[Record], stem: Path) -> str:
    """Writes the records as JSON, and writes and returns a Markdown table of means and sds over seeds."""
    rows: dict[tuple, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        for name, value in record.figures.items():
            rows[tuple(record.labels.items())][name].append(value)
    cells = [dict(labels) | {name: _cell(row[name]) for name in row} for labels, row in rows.items()]
    table = tabulate(cells, "keys", "github", disable_numparse=True) + "\n"
    stem.with_suffix(".json").write_text(json.dumps(list(map(asdict, records)), indent=1), encoding="utf-8")
    stem.with_suffix(".md").write_text(table, encoding="utf-8")
    return table
