"""Permutation tests of whether held-out predictions are better than chance."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from harflow.core import Interval
from harflow.preprocessing.intervals import crop_events

CHANCE_ALARM = {
    "clips": (
        "ALARM: the model is at chance level on held-out data, so its predictions are not usable. "
        "Likely causes: the labels are shuffled or belong to other rows; the spans are wrong "
        "(frame rate, time unit or offset); the keypoints follow another individual; or there "
        "are too few clips."
    ),
    "timelines": (
        "ALARM: the model is at chance level on held-out data, so its events are not usable. "
        "Likely causes: a wrong frame rate; a wrong time unit in the annotations, such as frame "
        "numbers in place of seconds; an offset between the annotations and the recording; "
        "annotations of another recording or individual; or too few events."
    ),
}
"""The message for a model at chance level, by the type of its data."""


@dataclass(frozen=True)
class ChanceConfig:
    """The parameters of the permutation tests."""

    significance: float = 0.01
    """A score is above chance if at most this fraction of the permutations reach it."""
    min_gain: float = 0.05
    """The null hypothesis allows this fraction of the way from chance to a perfect score, because
    with much data even a negligible gain is significant."""
    permutation_count: int = 999
    max_clips: int = 2000
    """Larger sets of clips are subsampled."""
    bin_count: int = 4096
    """The number of time bins of a recording, each of which is a possible circular shift."""


CONFIG = ChanceConfig()


def _is_significant(score: float, null_scores: np.ndarray) -> bool:
    reached = np.count_nonzero(null_scores + CONFIG.min_gain * (1 - null_scores) >= score - 1e-9)
    return bool((reached + 1) / (len(null_scores) + 1) <= CONFIG.significance)


def _is_at_chance(score: float, null_scores: np.ndarray) -> bool:
    """Return whether `score` is not significant, and nearer to chance than to a perfect 1."""
    return not _is_significant(score, null_scores) and score < (1 + null_scores.mean()) / 2


def detect_chance_labels(true: np.ndarray, predicted: np.ndarray) -> bool:
    """Test the accuracy of `predicted` against that under permutations of `true`.

    Parameters
    ----------
    true, predicted
        (clips,) labels, with each clip once.

    Returns
    -------
    bool
        Whether the accuracy is at chance level. False if `true` has only one class, because no
        permutation changes it.
    """
    random = np.random.default_rng(0)
    sample = random.permutation(len(true))[: CONFIG.max_clips]
    _, codes = np.unique(np.concatenate([true[sample], predicted[sample]]), return_inverse=True)
    targets, outputs = codes.reshape(2, -1)
    if len(np.unique(targets)) < 2:
        return False
    permuted = random.permuted(np.tile(targets, (CONFIG.permutation_count, 1)), axis=1)
    return _is_at_chance(np.mean(targets == outputs), np.mean(permuted == outputs, axis=1))


type Timeline = tuple[Interval, Sequence[Interval], Sequence[Interval]]
"""A recording's annotated span, its true events and its predicted events."""


def detect_chance_events(timelines: Sequence[Timeline]) -> bool:
    """Test predicted events against annotations that are shifted circularly in each recording.

    A shift keeps the annotations' labels, durations and order, and breaks only their alignment.
    The score is the frame-wise F1, averaged over the true labels. The recordings' second halves
    are also tested alone: under a wrong frame rate, the first events are still aligned.

    Returns
    -------
    bool
        Whether the score is at chance level. False if even perfect predictions would not be
        significant, as when one event fills each recording.
    """
    return _test_shifts(timelines) or _test_shifts([*map(_crop_second_half, timelines)])


def _crop_second_half(timeline: Timeline) -> Timeline:
    """Crop `timeline` to the time after the middle of its true events' extent."""
    span, true, predicted = timeline
    start = (span.start + max((event.end for event in true), default=span.end)) / 2
    true, predicted = (crop_events(events, start, span.end) for events in (true, predicted))
    return replace(span, start=start), true, predicted


def _test_shifts(timelines: Sequence[Timeline]) -> bool:
    timelines = [timeline for timeline in timelines if timeline[0].end > timeline[0].start]
    if not any(true for _, true, _ in timelines):
        return False
    scores = _score_shifts(timelines)
    if not _is_at_chance(scores[0], scores[1:]):
        return False
    perfect_scores = _score_shifts([(span, true, true) for span, true, _ in timelines])
    return _is_significant(perfect_scores[0], perfect_scores[1:])


def _score_shifts(timelines: Sequence[Timeline]) -> np.ndarray:
    """Return the score without a shift, followed by one for each random draw of shifts."""
    labels = sorted({event.label for _, true, _ in timelines for event in true})
    random = np.random.default_rng(0)
    correct = np.zeros((len(labels), CONFIG.permutation_count + 1))
    totals = np.zeros((len(labels), 1))
    for span, *sides in timelines:
        true, predicted = (_encode_events(events, span, labels) for events in sides)
        overlaps = np.fft.irfft(np.fft.rfft(true) * np.fft.rfft(predicted).conj())
        shifts = np.r_[0, random.integers(CONFIG.bin_count, size=CONFIG.permutation_count)]
        correct += overlaps[:, shifts] * (span.end - span.start)
        totals[:, 0] += (true + predicted).sum(axis=1) * (span.end - span.start)
    return np.asarray((2 * correct / totals).mean(axis=0))


def _encode_events(events: Iterable[Interval], span: Interval, labels: list[str]) -> np.ndarray:
    """Return a (labels, bins) array that is 1 where an event of that label touches the bin."""
    active = np.zeros((len(labels), CONFIG.bin_count))
    for event in events:
        if event.label in labels:
            bins = (np.array([event.start, event.end]) - span.start) / (span.end - span.start)
            first, last = bins * CONFIG.bin_count
            active[labels.index(event.label), int(first) : int(np.ceil(last))] = 1
    return active
