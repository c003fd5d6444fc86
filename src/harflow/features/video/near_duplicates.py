"""Find clips that show the same footage although their files differ.

Takes from one fixed camera are similar in every single frame. Only duplicates also share how the
image changes over time, under a linear mapping of frame indices.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from harflow.core import Arrays, Video
from harflow.features.stages import stage
from harflow.io.video.images import limit_frame_size, to_grayscale
from harflow.io.video.reader import read_duration, read_frames, sample_frame_indices
from harflow.utils.numerics import sample_uniform_indices


@dataclass(frozen=True)
class NearDuplicateConfig:
    """The tuned constants of near-duplicate detection. Differences are in grey levels."""

    components: int = 32
    """The principal components of the thumbnails that the candidate search uses."""
    search_step: float = 2.0
    """The candidate search indexes a clip's next frame after this much cumulative change."""
    candidate_count: int = 3
    """The number of clips with which each clip is compared in full."""
    max_aligned_frames: int = 48
    """The maximum number of a clip's frames that are aligned with another clip."""
    min_matches: int = 5
    """The minimum number of aligned frames."""
    min_change: float = 0.5
    """Clips that change less are duplicates only if their thumbnails are equal."""
    max_offset: float = 12
    """The maximum constant difference between duplicates, as another colour range causes."""
    max_relative_error: float = 0.25
    """The maximum difference between the changes in two duplicates, relative to the change."""
    max_mismatch: float = 0.5
    """The limit on the relative error times the absolute error. Compression adds only a few grey
    levels, so it explains less of a strong change. One subject's takes of a gesture start at 0.56.
    """


CONFIG = NearDuplicateConfig()
SIDE = 16
"""The side of a thumbnail in pixels."""


@stage("video", keep="cache")
def thumbnails(video: Video | np.ndarray) -> Arrays:
    """Compute a clip's fingerprint.

    Parameters
    ----------
    video
        A video, or uint8 frames.

    Returns
    -------
    Arrays
        `thumbnails`, uint8 (frames, SIDE, SIDE); the frame `count`; and the duration in
        `seconds`, which is NaN without a frame rate.
    """

    def make_thumbnail(frame: np.ndarray) -> np.ndarray:
        small = to_grayscale(limit_frame_size(frame, 20 * SIDE))
        return cv2.resize(small, (SIDE, SIDE), interpolation=cv2.INTER_AREA)

    frames, count = read_frames(video, sys.maxsize, make_thumbnail, max_side=40 * SIDE)
    seconds = np.array(read_duration(video), float)
    return {"thumbnails": frames, "count": np.array(count), "seconds": seconds}


def find_near_duplicates(fingerprints: Sequence[Arrays]) -> list[tuple[int, int]]:
    """Find the pairs of clips in which at least half of one is footage of the other.

    A duplicate may be re-encoded, resized, resampled in time, trimmed, or an excerpt. Cropped and
    mirrored duplicates are not detected.

    Parameters
    ----------
    fingerprints
        Each clip's result of `thumbnails`.

    Returns
    -------
    list of (int, int)
        Sorted index pairs i < j. Many duplicates of one clip form one connected component.
    """
    clips = [arrays["thumbnails"].reshape(-1, SIDE * SIDE) for arrays in fingerprints]
    pairs = set()
    for i, j in _iter_candidates(clips):
        pair = min(i, j), max(i, j)
        if pair not in pairs and _is_duplicate(clips[i], clips[j]):
            pairs.add(pair)
    return sorted(pairs)


def _remove_exposure(frames: np.ndarray) -> np.ndarray:
    """Subtract each frame's mean, which automatic exposure changes similarly in every take."""
    return frames - frames.mean(axis=1, keepdims=True, dtype=np.float32)


def _iter_candidates(clips: list[np.ndarray]) -> Iterator[tuple[int, int]]:
    """Pair each clip with the few clips that are nearest to two of its three probe frames."""
    if len(clips) < 2:
        return
    probes = np.concatenate([clip[sample_uniform_indices(len(clip), 3)] for clip in clips])
    probes = _remove_exposure(probes)
    centre = probes.mean(axis=0)
    basis = np.linalg.eigh((probes - centre).T @ (probes - centre))[1][:, -CONFIG.components :]
    probes = (probes - centre) @ basis
    keyframes = [_select_keyframes((_remove_exposure(clip) - centre) @ basis) for clip in clips]
    starts = np.cumsum([0, *map(len, keyframes[:-1])])
    frames = np.concatenate(keyframes)
    squared_norms = (frames**2).sum(axis=1)
    for first in range(0, len(clips), 16):
        batch = probes[3 * first : 3 * (first + 16)]
        distances = -2 * batch @ frames.T
        distances += squared_norms
        nearest = np.minimum.reduceat(distances, starts, axis=1) + (batch**2).sum(axis=1)[:, None]
        scores = np.median(nearest.reshape(-1, 3, len(clips)), axis=1)
        for i, row in enumerate(scores, first):
            row[i] = np.inf
            for j in np.argsort(row, kind="stable")[: min(CONFIG.candidate_count, len(clips) - 1)]:
                yield i, int(j)


def _select_keyframes(frames: np.ndarray) -> np.ndarray:
    steps = np.linalg.norm(np.diff(frames, axis=0, prepend=frames[:1]), axis=1) / SIDE
    return frames[np.unique(steps.cumsum() // CONFIG.search_step, return_index=True)[1]]


def _is_duplicate(clip: np.ndarray, other: np.ndarray) -> bool:
    """Return whether `clip` changes over time as its best alignment in `other` does."""
    if np.array_equal(clip, other):
        return True
    indices = sample_frame_indices(len(clip), CONFIG.max_aligned_frames)
    query, target = _remove_exposure(clip[indices]), _remove_exposure(other)
    centre = query.mean(axis=0)
    rows, columns = _align_frames(query - centre, target - centre, indices)
    if len(rows) < CONFIG.min_matches:
        return False
    query, target = query[rows], target[columns]
    weights = query.var(axis=0) + target.var(axis=0) + 1e-9

    # Root mean squares over the pixels, weighted by each pixel's temporal variance.
    difference = query - target
    squares = query.var(axis=0), difference.var(axis=0), difference.mean(axis=0) ** 2
    change, error, offset = (float(np.sqrt(x @ weights / weights.sum())) for x in squares)
    if change < CONFIG.min_change or offset > CONFIG.max_offset:
        return False
    return error <= CONFIG.max_relative_error * change and error**2 / change <= CONFIG.max_mismatch


def _align_frames(
    query: np.ndarray, target: np.ndarray, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Match frames one to one, along the linear time mapping with the lowest mean distance.

    `times` are the frame numbers of `query`, at least half of which must map into `target`.
    Returns the matching indices into `query` and `target`.
    """
    distances = (query**2).sum(axis=1)[:, None] - 2 * query @ target.T + (target**2).sum(axis=1)
    count, width = distances.shape
    anchors = sample_frame_indices(count, 12)
    early, late = (anchors[side] for side in np.triu_indices(len(anchors), 1))
    nearest = distances.argmin(axis=1)
    slopes = (nearest[late] - nearest[early]) / (times[late] - times[early])
    lines = np.rint(nearest[early, None] + slopes[:, None] * (times - times[early, None]))
    inside = (lines >= 0) & (lines < width)
    valid = (slopes > 0) & (inside.sum(axis=1) >= count / 2)
    if not valid.any():
        return np.empty(0, int), np.empty(0, int)
    lines, inside = lines[valid].clip(0, width - 1).astype(int), inside[valid]
    best = distances[np.arange(count), lines].mean(axis=1, where=inside).argmin()
    rows = np.flatnonzero(inside[best])
    # A frame rate conversion may round each frame's time up or down.
    neighbours = (lines[best, rows, None] + (-1, 0, 1)).clip(0, width - 1)
    columns = neighbours[np.arange(len(rows)), distances[rows[:, None], neighbours].argmin(axis=1)]
    order = distances[rows, columns].argsort(kind="stable")
    _, closest = np.unique(columns[order], return_index=True)
    return rows[order][closest], columns[order][closest]
