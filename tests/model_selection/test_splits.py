"""The folds of each protocol."""

from dataclasses import replace

import pytest

from harflow import HarflowError
from harflow.datasets.registry import BUILT_IN
from harflow.model_selection import splits


@pytest.mark.parametrize("count", [2, 3, 7, 40])
def test_folds_hold_out_whole_subjects(count):
    subjects = [f"p{i}" for i in range(count)]
    for protocol in ("loso", "kfold"):
        tested = [
            subject for fold in splits.make_folds(protocol, subjects) for subject in fold.test
        ]
        assert sorted(tested) == sorted(subjects)
    halves = splits.make_folds("half", subjects)
    assert {len(fold.test) for fold in halves} == {count // 2}
    assert len({fold.test for fold in halves}) == len(halves) <= 10
    assert splits.select_protocol(None, subjects, True) == ("loso" if count <= 20 else "kfold")


def test_half_1_is_the_first_published_split():
    benchmark = BUILT_IN["utkinect"]
    (fold,) = splits.make_folds("half-1", benchmark.subjects, benchmark)
    assert fold.test == ("1", "3", "4", "6", "10")


def test_published_folds_are_the_default_where_there_are_any():
    benchmark = replace(BUILT_IN["utkinect"], folds="1 2; 3")
    assert splits.select_protocol(benchmark, benchmark.subjects, True) == "published"
    folds = splits.make_folds("published", benchmark.subjects, benchmark)
    assert [fold.test for fold in folds] == [("1", "2"), ("3",)]
    with pytest.raises(HarflowError, match="no published folds"):
        splits.make_folds("published", ["a", "b"])


def test_impossible_splits_name_the_cause():
    with pytest.raises(HarflowError, match="only one"):
        splits.make_folds("loso", ["a"])
    with pytest.raises(HarflowError, match="no subject '1'"):
        splits.make_custom_fold(["1"], ["01", "02"])


def test_a_custom_fold_tests_the_other_subjects():
    assert splits.make_custom_fold(range(1, 3), ["1", "2", "3", "10"]).test == ("3", "10")
    with pytest.raises(HarflowError, match="must be a list"):
        splits.make_custom_fold("1", ["1", "2"])
