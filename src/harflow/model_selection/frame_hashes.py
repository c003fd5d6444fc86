"""Detection of frames that occur in several clips, by their content."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, log
from typing import Literal, NamedTuple

import numpy as np

from harflow.core import Arrays, Clip, Tracks
from harflow.utils.devices import get_worker_count
from harflow.utils.numerics import sample_uniform_indices
from harflow.utils.parallel import map_with_errors


class SharedFrames(NamedTuple):
    """How two clips overlap."""

    fraction: float
    """The shared fraction of all their frames, in (0, 1]."""
    relation: Literal["equal", "single frame", "converted", "mirrored"] = "equal"
    """A "converted" copy is re-encoded, rounded, rescaled or shifted."""


Pairs = dict[tuple[int, int], SharedFrames]
"""The overlap of each two clips i < j that share frames."""

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
NO_HASHES = np.zeros(0, np.uint64)
BLOCK_SIZE = 512
"""The number of frames hashed at once; they stay in the processor's cache."""


@dataclass(frozen=True)
class DuplicateDetectorConfig:
    """The thresholds at which clips count as sharing frames."""

    min_coordinates: int = 12
    """This many coordinates are not equal by chance."""
    min_grey_levels: int = 32
    """An image with fewer, such as a blank one or a drawing, may recur without being a copy."""
    max_clips_per_run: int = 1000
    """A run in more clips is a filler, such as a tracker's output for an empty scene."""
    max_chance: float = 1e-6
    """Equal frames are a copy if two distinct clips would have them with a lower probability."""
    max_run_frames: int = 32
    """This many equal successive frames are a copy in any case."""
    small_overlap: float = 0.01
    """The overlap that is reported where it is small or unknown."""
    aligned_overlap: float = 0.99
    """The overlap that is assumed for a re-encoded copy that is aligned from start to end."""
    unaligned_overlap: float = 0.5
    """The overlap that is assumed for any other re-encoded copy."""
    compression_error: int = 24
    """The grey levels by which compression may change a pixel of a thumbnail."""
    max_aligned_variance: float = 0.25
    """Aligned copies differ by at most this fraction of their variance over time."""


CONFIG = DuplicateDetectorConfig()


@dataclass(frozen=True, eq=False)
class ClipHashes:
    """The hashes of one clip, and the frames against which a match is verified."""

    runs: np.ndarray
    """The distinct hashes of each run of successive frames."""
    singles: np.ndarray
    """The distinct hashes of each distinctive single frame."""
    sequence: np.ndarray
    """The hash of each frame in order; a repeated frame counts once."""
    read_values: Callable[[np.ndarray], np.ndarray]
    """Returns the (frames, values) content at these indices of `sequence`."""

    @cached_property
    def information(self) -> float:
        """Minus the log probability that a frame equals another by chance.

        It is low for a still pose on a coarse grid, whose values seldom change.
        """
        count = min(len(self.sequence) - 1, CONFIG.max_run_frames)
        indices = sample_uniform_indices(len(self.sequence) - 1, count)
        equal_counts = (self.read_values(indices) == self.read_values(indices + 1)).sum(axis=0)
        return float(-np.log((equal_counts + 0.5) / (count + 0.5)).sum())


def hash_tracks(tracks: Tracks) -> ClipHashes:
    """Hash each individual of `tracks`, regardless of the joints' names and order."""
    runs, singles, sequences, locations = [], [], [], [np.zeros((2, 0), int)]
    for individual, positions in enumerate(tracks.positions.swapaxes(0, 1)):
        blocks = np.split(positions, range(BLOCK_SIZE, len(positions), BLOCK_SIZE))
        hashes, counts = map(np.concatenate, zip(*map(_hash_poses, blocks), strict=True))
        if counts.any():
            frames = np.flatnonzero(counts)
            frames = frames[_mask_changes(hashes[frames])]
            length = max(2, -(-CONFIG.min_coordinates // int(counts.max())))
            runs.append(_hash_runs(hashes[frames], length))
            singles.append(hashes[counts >= CONFIG.min_coordinates])
            sequences.append(hashes[frames])
            locations.append(np.stack([frames, np.full_like(frames, individual)]))
    all_locations = np.hstack(locations)

    def read_values(indices: np.ndarray) -> np.ndarray:
        values = _to_single_precision(tracks.positions[*all_locations[:, indices]])
        order = np.lexsort(np.moveaxis(values, 2, 0))
        ordered = np.take_along_axis(values, order[..., None], axis=1)
        return ordered.reshape(len(values), values.shape[1] * values.shape[2])

    sequence = np.concatenate([NO_HASHES, *sequences])
    return ClipHashes(_merge_hashes(runs), _merge_hashes(singles), sequence, read_values)


def _to_single_precision(positions: np.ndarray) -> np.ndarray:
    """Return `positions` in a precision that survives saving as text, with 0 for missing."""
    with np.errstate(over="ignore"):
        values = positions.astype(np.float32, order="C")
    values[~np.isfinite(values)] = 0
    return values


def _hash_poses(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's hash, which is a sum over its joints, and its coordinate count."""
    values = _to_single_precision(positions)
    hashes = np.zeros(values.shape[:2], np.uint64)
    for bits in np.moveaxis(values.view(np.uint32), 2, 0):
        hashes += bits
        hashes *= HASH_MULTIPLIER
        hashes ^= hashes >> np.uint64(29)
    hashes *= hashes | np.uint64(1)
    return hashes.sum(axis=1), np.count_nonzero(values, axis=(1, 2))


def hash_frames(frames: np.ndarray) -> ClipHashes:
    """Hash the uint8 (frames, height, width) array `frames`."""
    hashes = np.array([_hash_pixels(frame) for frame in frames], np.uint64)
    is_detailed = np.array([_has_detail(image) for image in frames[:, ::4, ::4]])
    detailed, whole = hashes[is_detailed], np.array([_hash_pixels(hashes)], np.uint64)
    runs = _merge_hashes([_hash_runs(detailed[_mask_changes(detailed)], 2), whole])
    changes = np.flatnonzero(_mask_changes(hashes))

    def read_values(indices: np.ndarray) -> np.ndarray:
        return frames[changes[indices]].reshape(len(indices), frames[0].size)

    return ClipHashes(runs, _merge_hashes([detailed]), hashes[changes], read_values)


def _has_detail(image: np.ndarray) -> bool:
    return bool(np.count_nonzero(np.bincount(image.ravel())) >= CONFIG.min_grey_levels)


def _hash_pixels(pixels: np.ndarray) -> int:
    content = np.ascontiguousarray(pixels).data
    return zlib.crc32(content) << 32 | zlib.adler32(content)


def _mask_changes(hashes: np.ndarray) -> np.ndarray:
    """Return a mask of the `hashes` that differ from their predecessor."""
    changed = np.ones(len(hashes), bool)
    changed[1:] = hashes[1:] != hashes[:-1]
    return changed


def _hash_runs(hashes: np.ndarray, length: int) -> np.ndarray:
    """Hash each `length` successive `hashes`."""
    runs = hashes
    for step in range(1, length):
        runs = runs[:-1] * HASH_MULTIPLIER + hashes[step:]
    return runs


def _merge_hashes(parts: Iterable[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([NO_HASHES, *parts]))


def find_equal_frames(keys: Sequence[ClipHashes | None], verified_pairs: Pairs) -> Pairs:
    """Find the clips that share a run of frames, or a single frame that no third clip has.

    A single frame that occurs in many clips is a rest pose of synthetic data.

    Parameters
    ----------
    keys
        Each clip's hashes, or None to skip the clip.
    verified_pairs
        The pairs that are known to overlap, whose values need no further comparison.
    """
    hashes = {index: key for index, key in enumerate(keys) if key}
    runs = [key.runs if key else NO_HASHES for key in keys]
    singles = [key.singles if key else NO_HASHES for key in keys]
    single_frame = SharedFrames(CONFIG.small_overlap, "single frame")
    pairs = {(i, j): single_frame for i, j, _ in _count_common(singles, 2)}
    for i, j, count in _count_common(runs, CONFIG.max_clips_per_run):
        pairs[i, j] = SharedFrames(count / (len(runs[i]) + len(runs[j]) - count))
    return {
        (i, j): shared
        for (i, j), shared in pairs.items()
        if (i, j) in verified_pairs or _verify_match(hashes[i], hashes[j])
    }


def _verify_match(first: ClipHashes, second: ClipHashes) -> bool:
    """Return whether the clips have equal values in more successive frames than chance explains."""
    shorter, longer = sorted((first, second), key=lambda hashes: len(hashes.sequence))
    required = log(len(first.sequence) * len(second.sequence) / CONFIG.max_chance)
    length = ceil(required / max(longer.information, required / CONFIG.max_run_frames))
    length = min(length, len(shorter.sequence))
    runs = _hash_runs(first.sequence, length), _hash_runs(second.sequence, length)
    _, *starts = np.intersect1d(*runs, return_indices=True)
    steps = np.arange(length)
    return any(
        np.array_equal(first.read_values(i + steps), second.read_values(j + steps))
        for i, j in zip(*starts, strict=True)
    )


def _count_common(sets: Sequence[np.ndarray], max_sets: int) -> Iterator[tuple[int, int, int]]:
    """Yield each i < j with the number of common members that are in at most `max_sets` sets."""
    _, members, counts = np.unique(np.concatenate(sets), return_inverse=True, return_counts=True)
    mask = (counts[members] > 1) & (counts[members] <= max_sets)
    if not mask.any():
        return
    from scipy import sparse

    owners = np.repeat(np.arange(len(sets)), [len(hashes) for hashes in sets])
    incidence = sparse.csr_array((np.ones(mask.sum(), np.int32), (owners[mask], members[mask])))
    common = sparse.triu(incidence @ incidence.T, 1, format="coo")
    yield from zip(common.row.tolist(), common.col.tolist(), common.data.tolist(), strict=True)


def find_reencoded_videos(clips: Sequence[Clip]) -> Pairs:
    """Find the `clips` whose videos differ in bytes but not in content, or are mirrored.

    Unreadable videos are skipped.
    """
    from harflow.features.video.near_duplicates import find_near_duplicates, thumbnails

    def read_thumbnails(index: int) -> Arrays:
        return thumbnails.run_clip(clips[index], {})

    indices = [index for index, clip in enumerate(clips) if clip.video is not None]
    results = map_with_errors(read_thumbnails, indices, "thumbnails", get_worker_count())
    videos = {index: arrays for index, arrays in results if not isinstance(arrays, Exception)}
    indices, originals = list(videos), [arrays["thumbnails"] for arrays in videos.values()]
    count, variants = len(indices), originals + [frames[..., ::-1] for frames in originals]
    pairs: Pairs = {}
    # Mirrored pairs come first, so that a symmetric video's plain match replaces them.
    matches = find_near_duplicates([{"thumbnails": frames} for frames in variants])
    for i, j in sorted(matches, key=lambda match: match[0] // count == match[1] // count):
        first, second = sorted((indices[i % count], indices[j % count]))
        is_mirrored = i // count != j // count
        # A drawing that moves along another's path at a different speed is not a copy of it.
        # Nor is its reflection, which synthetic data uses for the opposite direction.
        is_drawn_copy = not is_mirrored and _is_nearly_equal(variants[i], variants[j])
        if first != second and (_has_detail(variants[i][0]) or is_drawn_copy):
            fraction = _estimate_overlap(variants[i], variants[j])
            pairs[first, second] = SharedFrames(
                fraction, "mirrored" if is_mirrored else "converted"
            )
    return pairs


def _is_nearly_equal(first: np.ndarray, second: np.ndarray) -> bool:
    if len(first) != len(second):
        return False
    return bool(np.abs(first - second.astype(int)).max() <= CONFIG.compression_error)


def _estimate_overlap(*videos: np.ndarray) -> float:
    first, second = (v[sample_uniform_indices(len(v), 16)].astype(float) for v in videos)
    if (first - second).var(axis=0).sum() <= CONFIG.max_aligned_variance * first.var(axis=0).sum():
        return CONFIG.aligned_overlap
    return CONFIG.unaligned_overlap
