"""Groups of clips that are held out together, so that no frame is on both sides of a split."""

from collections.abc import Iterable

import numpy as np

from harflow.core import HarflowError
from harflow.datasets.spellings import format_spelling_error, group_spellings
from harflow.model_selection.leakage import ClipOverlap, merge_linked_groups

FOLD_COUNT = 5
"""The number of folds of `kfold`, and of the parts of data without subjects."""
MIN_LEARNABLE_FRACTION = 0.8
"""Groups are usable if this fraction of the clips have their class in another group too."""
BORDER = ""
"""The group of a clip that shares frames with two groups, and so belongs to none."""


def check_subject_spellings(subjects: Iterable[str]) -> None:
    """Raise `HarflowError` if `subjects` has one name in two spellings, such as `01` and `1`.

    That subject would be on both sides of a split.
    """
    for first_name, name, *_ in group_spellings(subjects):
        raise HarflowError(format_spelling_error("subject", name, first_name))


def assign_inner_groups(
    labels: np.ndarray, subjects: np.ndarray, overlap: ClipOverlap
) -> np.ndarray:
    """Assign the groups that a model holds out while it tunes itself.

    They are subjects, else recordings, else clips, else temporal segments: the first of these that
    leaves the classes learnable from the other groups.

    Parameters
    ----------
    labels, subjects
        (clips,) strings.
    overlap
        The overlaps among the same clips.

    Returns
    -------
    numpy.ndarray
        (clips,) group names; `BORDER` for a clip that belongs to no group.
    """
    indices = np.arange(len(labels))
    for groups in (subjects.tolist(), overlap.recordings.tolist(), indices.tolist()):
        merged = merge_linked_groups(groups, overlap.pairs)
        if _is_learnable(labels, merged):
            return _label_groups(merged, subjects)
    if not len(overlap.pairs):
        return _label_groups(indices, subjects)
    parts = _assign_segments(labels, overlap).astype(str)
    for first, second in overlap.pairs.tolist():
        if BORDER != parts[first] != parts[second] != BORDER:
            parts[second] = BORDER
    if len(set(parts) - {BORDER}) < 2:  # Nearly all share frames, so nothing can be held out.
        return _label_groups(merge_linked_groups(indices.tolist(), overlap.pairs), subjects)
    return parts


def _label_groups(groups: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Return `subjects` if they are the same partition as `groups`; else `groups` as text."""
    pairings = set(zip(groups.tolist(), subjects.tolist(), strict=True))
    is_same = len(pairings) == len(set(groups.tolist())) == len(set(subjects.tolist()))
    return subjects if is_same and BORDER not in subjects.tolist() else groups.astype(str)


def _is_learnable(labels: np.ndarray, groups: np.ndarray) -> bool:
    shared = [label for label in np.unique(labels) if len(set(groups[labels == label])) > 1]
    return bool(np.isin(labels, shared).mean() >= MIN_LEARNABLE_FRACTION)


def assign_outer_folds(labels: np.ndarray, overlap: ClipOverlap) -> np.ndarray:
    """Return (clips,) fold indices below `FOLD_COUNT`, for data without subjects.

    Several recordings are assigned whole, stratified by the majority of their `labels`. A single
    recording is split into temporal segments.
    """
    _, groups = np.unique(overlap.recordings, return_inverse=True)
    if groups.max() == 0:
        return _assign_segments(labels, overlap)
    classes, targets = np.unique(labels, return_inverse=True)
    counts = np.zeros((groups.max() + 1, len(classes)), int)
    np.add.at(counts, (groups, targets), 1)
    shuffled = np.random.RandomState(0).permutation(len(counts))
    by_class = shuffled[np.argsort(counts.argmax(axis=1)[shuffled], kind="stable")]
    return np.asarray(np.argsort(by_class)[groups] % FOLD_COUNT)


def _assign_segments(labels: np.ndarray, overlap: ClipOverlap) -> np.ndarray:
    """Return each clip's fold index, from the longest temporal segments that are learnable.

    Those are fifths, unless the classes follow each other. Then each fold gets several shorter
    segments.
    """
    clip_count = len(overlap.recordings)
    order = np.lexsort((overlap.positions, overlap.recordings))
    ranks = np.argsort(order)
    runs = merge_linked_groups(range(clip_count), overlap.pairs)
    sizes = np.bincount(runs)
    first_ranks = np.full(len(sizes), clip_count)
    np.minimum.at(first_ranks, runs, ranks)
    # Clips that overlap stay together, unless they are more than a part may hold.
    ranks = np.where(sizes[runs] <= clip_count / FOLD_COUNT, first_ranks[runs], ranks)
    # A segment shorter than the clips' overlap would share frames with most other clips.
    overlaps = np.bincount(overlap.pairs.ravel(), minlength=clip_count)
    shortest = max(1, int(np.median(overlaps)))
    count = FOLD_COUNT
    while count == FOLD_COUNT or count * shortest < 2 * clip_count:
        parts = np.unique(ranks * count // clip_count, return_inverse=True)[1] % FOLD_COUNT
        if _is_learnable(labels, parts):
            break
        count *= 2
    return parts
