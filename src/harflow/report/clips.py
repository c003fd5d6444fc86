"""The tables and examples of one clip classification result."""

from typing import Any

import numpy as np
import pandas as pd

from harflow.evaluation.result import Result
from harflow.metrics.classification import compute_confusion, compute_group_accuracy
from harflow.report.table import Table
from harflow.report.text import format_heading, format_percent, get_notes

MAX_PREVIEWED_MISTAKES = 4
MAX_CONFUSED_PAIRS = 5
MAX_EXAMPLES = 12


def _sort_mistakes(result: Result) -> pd.DataFrame:
    """Return the wrong predictions by descending confidence."""
    rows = result.predictions
    mistakes = rows[rows["predicted"] != rows["label"]]
    return mistakes.sort_values("confidence", ascending=False, kind="stable")


def select_worst_mistakes(result: Result) -> list[dict[str, Any]]:
    """Return the rows of the most confident mistakes in `result`, at most one for each clip."""
    mistakes = _sort_mistakes(result).drop_duplicates("clip")
    return list(mistakes.head(MAX_PREVIEWED_MISTAKES).to_dict("records"))


def select_examples(result: Result) -> list[dict[str, Any]]:
    """Select one clip of each class for the figure at the top of the page.

    Parameters
    ----------
    result : Result
        A clip classification result.

    Returns
    -------
    list of dict
        For each class its `label`, its `recall`, and the `clip` that was classified correctly
        with the highest confidence, or a misclassified one if there is none. Of more than
        `MAX_EXAMPLES` classes, those with the lowest recall.
    """
    rows = result.predictions
    rows = rows.assign(correct=rows["predicted"] == rows["label"])
    ranked = rows.sort_values(["correct", "confidence"], kind="stable")
    clips = ranked.groupby("label")["clip"].last()
    recalls = compute_group_accuracy(rows, "label")
    if len(recalls) > MAX_EXAMPLES:
        recalls = recalls.sort_values(kind="stable").head(MAX_EXAMPLES)
    return [{"label": name, "recall": rate, "clip": clips[name]} for name, rate in recalls.items()]


def build_mistake_table(result: Result) -> Table:
    """Tabulate each clip and wrong label in `result` once, even if several folds predicted it."""
    test_counts = result.predictions["clip"].value_counts()
    groups = _sort_mistakes(result).groupby(["clip", "subject", "label", "predicted"], sort=False)
    rows = []
    for (clip, *names), confidence, count in groups["confidence"].agg(["max", "size"]).itertuples():
        frequency = f"{count} of {test_counts[clip]}" if test_counts.max() > 1 else ""
        rows.append([clip, *names, f"{confidence:.2f}", frequency])
    header = ["Clip", "Subject", "True class", "Predicted", "Confidence", "In its folds"]
    caption = f"Every mistake, the surest first: {format_heading(result)}."
    return Table("mistakes", caption, header, rows, formats=["csv"])


def build_class_table(result: Result) -> Table:
    """Tabulate the precision, recall and F1 of each class in `result`.

    Precision is empty for a class that was never predicted, and recall for one never tested.
    """
    confusion = compute_confusion(result.predictions)
    counts = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    rows = []
    for label, correct, true, predicted in zip(confusion.index, *counts, strict=True):
        precision = format_percent(correct / predicted) if predicted else ""
        recall = format_percent(correct / true) if true else ""
        f1 = format_percent(2 * correct / (true + predicted))
        rows.append([label, str(true), precision, recall, f1])
    header = ["Class", "Tested", "Precision", "Recall", "F1"]
    caption = f"Scores by class, in %: {format_heading(result)}, {result.metrics['clips']} clips."
    return Table("class_scores", caption, header, rows, get_notes(result))


def build_pair_table(result: Result) -> Table:
    """Tabulate the pairs of classes that are most often confused in `result`."""
    confusion = compute_confusion(result.predictions)
    counts, labels = confusion.to_numpy(), confusion.index
    symmetric_counts = np.triu(counts + counts.T, 1)
    pairs = sorted(np.argwhere(symmetric_counts), key=lambda pair: -symmetric_counts[*pair])
    rows = []
    for i, j in pairs[:MAX_CONFUSED_PAIRS]:
        if counts[i, j] < counts[j, i]:
            i, j = j, i
        rows.append([labels[i], labels[j], str(counts[i, j]), str(counts[j, i])])
    header = ["True class", "Taken for", "Times", "The other way round"]
    return Table("pairs", f"The pairs most often confused: {format_heading(result)}.", header, rows)
