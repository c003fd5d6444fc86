"""Cached statistics of one clip's tracks: their coordinate system and their individuals."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from harflow.core import Layout, Tracks
from harflow.preprocessing import actor_selection, anatomy, aspect_ratio
from harflow.preprocessing.tracklets import merge_tracklets
from harflow.utils.parallel import map_processes, should_use_processes


@dataclass(frozen=True)
class TrackStatistics:
    """The statistics of one clip. Measurements on a body are those of the primary actor."""

    layout: Layout
    axes: int
    """2 if z is absent, constant or MediaPipe's estimate; otherwise 3."""
    is_pair: bool
    alone: bool
    """Whether fewer than two individuals are visible in 2 frames or more."""
    uprightness: float
    chirality: float
    """Including the cue of facing the camera."""
    aspect_exponent: int | None
    """None unless the coordinates are normalized to the image."""
    motion: float
    has_locomotion: bool
    visible_joints: set[str]


_CACHE: WeakKeyDictionary[Tracks, tuple[int, TrackStatistics]] = WeakKeyDictionary()
"""The checksum and statistics of each object: cross-validation requests them in every fold."""


def get_track_statistics(tracks: Tracks) -> TrackStatistics:
    """Return the statistics of `tracks`, which are cached for as long as its values are equal."""
    return collect_track_statistics([tracks])[0]


def collect_track_statistics(clips: Sequence[Tracks]) -> list[TrackStatistics]:
    """Return the statistics of all `clips`, using worker processes if many are not cached."""
    checksums = {tracks: _compute_checksum(tracks) for tracks in clips}
    uncached = [t for t in checksums if t not in _CACHE or _CACHE[t][0] != checksums[t]]
    if should_use_processes(len(uncached)):
        measured = list(map_processes(_measure_batch, uncached, "bodies"))
    else:
        measured = _measure_batch(uncached)
    for tracks, statistics in zip(uncached, measured, strict=True):
        _CACHE[tracks] = checksums[tracks], statistics
    return [_CACHE[tracks][1] for tracks in clips]


def _compute_checksum(tracks: Tracks) -> int:
    """Return a CRC-32 of the positions and times, which a caller may have overwritten in place."""
    checksum = 0 if tracks.times is None else zlib.crc32(np.ascontiguousarray(tracks.times).data)
    block_frames = anatomy.MAX_BLOCK_VALUES // (tracks.positions[:1].size or 1) + 1
    for start in range(0, len(tracks), block_frames):
        block = np.ascontiguousarray(tracks.positions[start : start + block_frames])
        checksum = zlib.crc32(block.data, checksum)
    return checksum


def _measure_batch(clips: Sequence[Tracks]) -> list[TrackStatistics]:
    return [_measure_tracks(tracks) for tracks in clips]


def _measure_tracks(tracks: Tracks) -> TrackStatistics:
    merged, layout = merge_tracklets(tracks), tracks.layout
    body = anatomy.PoseSample.from_tracks(actor_selection.select_actor(merged))
    if _has_constant_depth(body.positions) or aspect_ratio.has_estimated_depth(body, layout):
        body = replace(body, positions=body.positions[..., :2])
    normalized = body.axes == 2 and aspect_ratio.has_normalized_coordinates(body)
    _, motion, travel = actor_selection.measure_movement(body)
    frame_counts = anatomy.get_presence_mask(merged).sum(axis=0)
    return TrackStatistics(
        replace(layout, image_depth=False) if layout.image_depth else layout,
        body.axes,
        is_pair=actor_selection.is_pair(merged),
        alone=int((frame_counts >= 2).sum()) < 2,
        uprightness=anatomy.measure_uprightness(body),
        chirality=anatomy.measure_chirality(body)[1],
        aspect_exponent=aspect_ratio.estimate_exponent(body) if normalized else None,
        motion=motion,
        has_locomotion=travel > actor_selection.CONFIG.travel_threshold,
        visible_joints=body.find_visible_joints(),
    )


def _has_constant_depth(positions: np.ndarray) -> bool:
    """Return whether only z is constant, as when a 2D tracker writes a format with three axes."""
    points = positions[np.isfinite(positions).all(axis=2)]
    return bool((points != points[:1]).any(axis=0).tolist() == [True, True, False])
