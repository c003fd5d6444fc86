"""Matching of predicted to true events (Lea et al. 2017), shared by tuning and the metrics."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from harflow.core import Interval
from harflow.preprocessing.intervals import drop_actors, find_shared_labels

IOU_TOLERANCE = 1e-9
"""An overlap that equals the threshold counts as a match, despite rounding."""


def _find_best_matches(true: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each predicted event's true event of highest IoU (or -1), and that IoU."""
    first = np.searchsorted(np.maximum.accumulate(true[:, 1]), predicted[:, 0], side="right")
    counts = np.maximum(np.searchsorted(true[:, 0], predicted[:, 1]) - first, 0)
    rows = np.repeat(np.arange(len(predicted)), counts)
    columns = first[rows] + np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    starts = np.sort([predicted[rows, 0], true[columns, 0]], axis=0)
    ends = np.sort([predicted[rows, 1], true[columns, 1]], axis=0)
    ratios = (ends[0] - starts[1]) / (ends[1] - starts[0])
    order = np.lexsort((-ratios, rows))
    best = order[np.unique(rows[order], return_index=True)[1]]
    matches, iou = np.full(len(predicted), -1), np.zeros(len(predicted))
    matches[rows[best]], iou[rows[best]] = columns[best], ratios[best]
    return matches, iou


def count_hits(
    true: np.ndarray, predicted: np.ndarray, thresholds: tuple[float, ...]
) -> np.ndarray:
    """Count the true events that are the best match of a predicted event.

    Parameters
    ----------
    true, predicted
        (events, 2) starts and ends of one label. `true` is sorted by start.
    thresholds
        The minimum intersection over union (IoU) of a match.

    Returns
    -------
    numpy.ndarray
        (thresholds,) counts of true positives.
    """
    matches, iou = _find_best_matches(true, predicted)
    return np.array([len(np.unique(matches[iou >= limit - IOU_TOLERANCE])) for limit in thresholds])


def group_spans(
    true: Sequence[Interval], predicted: Sequence[Interval]
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield, for each label and individual: the label, and (events, 2) spans of both sides."""
    spans: dict[tuple[str, str], tuple[list, list]] = defaultdict(lambda: ([], []))
    for side, events in enumerate((true, predicted)):
        for event in events:
            spans[event.label, event.individual][side].append((event.start, event.end))
    for (label, _), (true_spans, predicted_spans) in spans.items():
        yield label, np.reshape(true_spans, (-1, 2)), np.reshape(predicted_spans, (-1, 2))


def compute_f1(correct: float, true: float, predicted: float) -> float:
    """Return the F1 score of `correct` matches; 1 if `true` and `predicted` are both 0."""
    return float(2 * correct / (true + predicted)) if true + predicted else 1.0


def compute_event_f1(
    true: Sequence[Sequence[Interval]], predicted: Sequence[Sequence[Interval]]
) -> float:
    """Return the pooled F1 at 50 % IoU, from each recording's `true` and `predicted` events."""
    shared = find_shared_labels(event for events in (*true, *predicted) for event in events)
    counts = np.zeros(3)
    for timelines in zip(true, predicted, strict=True):
        for _, expected, actual in group_spans(*(drop_actors(t, shared) for t in timelines)):
            counts += count_hits(expected, actual, (0.5,))[0], len(expected), len(actual)
    return compute_f1(*counts)
