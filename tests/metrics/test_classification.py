"""Clip metrics against scikit-learn and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from harflow.metrics.classification import compare_paired, compute_interval, score_labels


def make_predictions(seed):
    random = np.random.default_rng(seed)
    labels = random.choice(list("abcd"), 60, p=[0.5, 0.3, 0.1, 0.1])
    predicted = np.where(random.random(60) < 0.6, labels, random.choice(list("abc"), 60))
    subjects = (np.arange(60) % 6).astype(str)
    columns = {"label": labels, "predicted": predicted, "subject": subjects, "fold": subjects}
    return pd.DataFrame({"clip": np.arange(60).astype(str), **columns})


@pytest.mark.parametrize("seed", range(5))
def test_scores_equal_scikit_learns(seed):
    rows = make_predictions(seed)
    scores, pair = score_labels(rows, []), (rows["label"], rows["predicted"])
    assert [scores[key] for key in ("accuracy", "balanced_accuracy", "macro_f1")] == pytest.approx(
        [
            metrics.accuracy_score(*pair),
            metrics.balanced_accuracy_score(*pair),
            metrics.f1_score(*pair, average="macro"),
        ],
        abs=1e-6,
    )


def test_intervals_are_over_subjects():
    rows = make_predictions(0)
    correct = (rows["label"] == rows["predicted"]) * 1.0
    expected = stats.ttest_1samp(correct.groupby(rows["subject"]).mean(), 0).confidence_interval()
    assert compute_interval(correct, rows) == pytest.approx(list(expected))
    gain, limits = compare_paired(rows.assign(predicted=rows["label"]), rows)
    assert gain == pytest.approx(1 - correct.mean())
    assert limits[0] <= 1 - expected[1] + 1e-9 and limits[1] >= 1 - expected[0] - 1e-9


@pytest.mark.parametrize(("wins", "expected"), [(0, [-0.045, 0.045]), (6, [0.011, 0.183])])
def test_an_equal_gain_for_all_subjects_still_has_an_interval(wins, expected):
    better = make_predictions(0).assign(predicted=lambda rows: rows["label"])
    worse = better.assign(predicted=better["label"].mask(better.index < wins, "wrong"))
    gain, limits = compare_paired(better, worse)
    assert gain == pytest.approx(wins / 60)
    assert limits == pytest.approx(expected, abs=1e-3)


def test_without_subjects_intervals_are_over_recordings():
    rows = make_predictions(0)
    correct = (rows["label"] == rows["predicted"]) * 1.0
    unnamed = rows.assign(subject="", recording=rows["subject"])
    assert compute_interval(correct, unnamed) == pytest.approx(compute_interval(correct, rows))


def test_a_perfect_result_still_has_an_interval():
    rows = make_predictions(0)
    assert score_labels(rows.assign(predicted=rows["label"]), [])["interval"] == [
        pytest.approx(0.94, abs=0.01),
        1,
    ]
