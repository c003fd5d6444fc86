"""The real benchmarks, fetched from `HARFLOW_MIRROR`."""

import json
from pathlib import Path

import pytest

import harflow
from harflow.datasets.registry import BENCHMARK_MODULES, BUILT_IN
from harflow.report.papers.quoted import load_published
from harflow.report.reference import compare_with_reference

REFERENCE = Path(__file__).parents[2] / "results/reference/metrics.json"


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("utkinect", (199, 10, 10)),
        ("florence3d", (215, 9, 10)),
        ("msr-action3d", (557, 20, 10)),
        ("nw-ucla", (1389, 10, 3)),
        ("weizmann", (93, 10, 9)),
    ],
)
def test_clip_class_and_subject_counts(mirror, name, counts):
    dataset = harflow.load_dataset(name)
    assert (len(dataset), len(set(dataset.labels)), len(set(dataset.subjects))) == counts


@pytest.mark.parametrize(("name", "test_count"), [("utkinect", 99), ("florence3d", 110)])
def test_half_1_reproduces_the_paper_and_matches_the_reference(mirror, name, test_count):
    dataset, reference = harflow.load_dataset(name), json.loads(REFERENCE.read_text())
    models = [model for model, results in reference[name].items() if "half-1" in results]
    results = {m: harflow.evaluate(harflow.make_model(m), dataset, "half-1") for m in models}
    for model, accuracy in load_published()["islam"]["accuracy"][name].items():
        assert results[model].metrics["predictions"] == test_count
        assert abs(results[model].metrics["correct"] - round(accuracy * test_count / 100)) <= 3, (
            model
        )
    assert compare_with_reference(list(results.values()), reference).startswith("All 6 ")


def test_registry_lists_all_benchmark_modules():
    paths = (Path(harflow.__file__).parent / "datasets").glob("*.py")
    modules = [path.stem for path in paths if "\nBENCHMARK = " in path.read_text("utf-8")]
    assert sorted(modules) == sorted(BENCHMARK_MODULES.values())
    for name, module in BENCHMARK_MODULES.items():
        assert BUILT_IN[name].read.__module__ == f"harflow.datasets.{module}"
