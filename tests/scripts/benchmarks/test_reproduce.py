import json

import numpy as np
import pytest
from matplotlib.image import imread

from curiogym.scripts.benchmarks.reproduce.command import ReproduceSettings, main
from curiogym.scripts.benchmarks.reproduce.tables import Record, detection, write_table


def test_a_missing_score_counts_as_zero():
    figures = detection("AU", np.array([1, 1, 0, 0]), np.array([0.9, np.nan, 0.5, -1]))
    assert figures == pytest.approx({"AU AUROC": 3 / 4, "AU AUPRC": (1 + 2 / 3) / 2})


def test_a_table_gives_mean_and_sd_over_seeds(tmp_path):
    records = [Record({"method": "a"}, seed, {"score": value}) for seed, value in enumerate([0.1, 0.2, 0.3])]
    table = write_table([*records, Record({"method": "b"}, 0, {"time": 12.34})], tmp_path / "table")
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    assert [header, *rows] == [["method", "score", "time"], ["a", "0.2000 ± 0.1000", ""], ["b", "", "12.3"]]
    assert (tmp_path / "table.md").read_text(encoding="utf-8") == table


@pytest.mark.slow
def test_a_quick_run_writes_tables_and_pictures(tmp_path):
    parts = ("toy", "room", "walk", "dynamics", "dimensions", "cost", "ablation")
    main(ReproduceSettings(tmp_path, parts, seeds=1, methods=("cdrm", "knn"), shrink=50))

    def table(part):
        records = json.loads((tmp_path / f"{part}.json").read_text())
        return {tuple(record["labels"].values()): record["figures"] for record in records}

    room, cost = table("room"), table("cost")
    assert room["knn + gate",]["AU AUROC"] > room["knn",]["AU AUROC"] + 0.05
    assert room["cdrm",]["EU AUROC"] > 0.9
    assert room["cdrm, published",]["AU AUROC"] == 0.8876
    assert table("ablation")["no gate",]["AU AUROC"] < table("ablation")["default",]["AU AUROC"]
    added_inputs_kb = (6000 - 600) * 2 * 4 / 1000  # as float32
    assert cost["knn", "6,000", "2"]["kB"] - cost["knn", "600", "2"]["kB"] > added_inputs_kb
    assert {path.stem for path in tmp_path.glob("*.md")} == set(parts)
    assert [imread(path).std() > 0.1 for path in tmp_path.glob("*.png")] == [True] * 3


@pytest.mark.parametrize(
    "bad", [{"parts": ("rooms",)}, {"methods": ("svm",)}, {"methods": ()}, {"seeds": 0}, {"shrink": 0}]
)
def test_bad_settings_are_named_before_anything_is_written(bad, tmp_path):
    with pytest.raises(ValueError, match=next(iter(bad)).removesuffix("s")):
        main(ReproduceSettings(tmp_path / "out", **bad))
    assert not (tmp_path / "out").exists()
