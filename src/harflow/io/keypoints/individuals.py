"""Group detections into individuals: link them, and drop duplicates and false detections."""

import numpy as np

from harflow.core import HarflowError
from harflow.io.keypoints.detections import CONFIG, Detections
from harflow.utils.filesystem import get_natural_key
from harflow.utils.linking import (
    compute_pose_distances,
    is_distinct_body,
    link_detections,
    link_tracklets,
)

_BLOCK_ROWS = 2048
"""Rows that are compared at once."""
_MAX_LISTED_NAMES = 3
type _Groups = dict[str, np.ndarray]
"""The row indices of each name, in order of frame."""


def group_individuals(
    data: Detections, frame_indices: np.ndarray, times: np.ndarray, visible: np.ndarray
) -> _Groups:
    """Return the rows of each individual, at most one per frame, in natural order of the names.

    Parameters
    ----------
    data
        The detections. Their `notes` and `aliases` are extended.
    frame_indices, times, visible
        For each row: the index of its frame, its time in seconds, and whether it has a joint.
    """
    groups = _group_rows(data, frame_indices, visible)
    if len(groups) > 1 and data.is_sequence:
        track_count = len(groups)
        groups = _drop_partial_tracks(data, groups)
        chains = [[name] for name in groups]
        if not data.has_subject_names:
            chains = link_tracklets(data.positions, times, groups)
        lengths = [sum(len(groups[name]) for name in chain) for chain in chains]
        min_length = min(CONFIG.min_track_frames, max(lengths) * CONFIG.min_track_ratio)
        chains = [c for c, length in zip(chains, lengths, strict=True) if length >= min_length]
        if dropped := track_count - sum(map(len, chains)):
            note = "tracks of only a few frames or joints are dropped as false detections"
            data.notes.append(f"{note}: {dropped}")
        groups = {chain[0]: np.concatenate([groups[name] for name in chain]) for chain in chains}
        if any(data.get_names()):
            _record_links(data, chains)
        elif any(len(chain) > 1 for chain in chains):
            by_length = sorted(groups, key=lambda name: (-len(groups[name]), int(name)))
            groups = {str(rank): groups[name] for rank, name in enumerate(by_length)}
    return {name: groups[name] for name in sorted(groups, key=get_natural_key)}


def _group_rows(data: Detections, frame_indices: np.ndarray, visible: np.ndarray) -> _Groups:
    """Group the visible rows by name. Those without a name are linked from frame to frame."""
    row_names, groups = data.get_names(), {}
    members: dict[str, list[int]] = {}
    for row in np.flatnonzero(visible).tolist():
        members.setdefault(row_names[row], []).append(row)
    for name, indices in members.items():
        rows = np.array(indices)[np.argsort(frame_indices[indices], kind="stable")]
        if name or data.is_sequence:
            rows = _drop_duplicate_rows(data, rows, frame_indices, name)
        if name:
            groups[name] = rows
            continue
        prefix = "untracked_" if len(members) > 1 else ""
        if (np.diff(frame_indices[rows]) > 0).all():
            if not prefix and data.is_sequence:
                _reject_alternating_bodies(data, rows)
            groups[f"{prefix}0"] = rows
            continue
        track_ids = link_detections(data.positions[rows], frame_indices[rows])
        data.notes.append("detections have no identities, and were linked from frame to frame")
        boundaries = np.cumsum(np.bincount(track_ids))[:-1]
        tracks = np.split(rows[np.argsort(track_ids, kind="stable")], boundaries)
        groups |= {f"{prefix}{track_id}": track for track_id, track in enumerate(tracks)}
    return groups


def _drop_duplicate_rows(
    data: Detections, rows: np.ndarray, frame_indices: np.ndarray, name: str
) -> np.ndarray:
    """From `rows`, sorted by frame, drop those that repeat a body within a frame."""
    frames = frame_indices[rows]
    repeats = np.flatnonzero(np.diff(frames) == 0) + 1
    firsts = np.searchsorted(frames, frames[repeats])
    keep = np.ones(len(rows), bool)
    for index, first in zip(repeats.tolist(), firsts.tolist(), strict=True):
        pose, earlier = data.positions[rows[index]], data.positions[rows[first:index]]
        if any(np.array_equal(pose, other, equal_nan=True) for other in earlier):
            keep[index] = False
            continue
        keep[index] = is_distinct_body(earlier, pose)
        is_adjacent = (frame_indices[rows[index - 1] : rows[index]] == frames[index]).all()
        if not is_adjacent or (name and keep[index]):
            assert data.keys is not None  # Rows without keys are in distinct frames.
            key = f"{'time' if data.frames is None else 'frame'} {data.keys[rows[index]]:.10g}"
            advice = "; keep one take in a file, and name people in an `individual` column"
            suffix = f" for {name!r}" if name else advice
            raise HarflowError(f"duplicate {key} with different values{suffix}")
    if not keep.all() and data.frames is not None:
        data.notes.append(f"{(~keep).sum()} rows repeat a frame; the first of each is used")
    return rows[keep]


def _reject_alternating_bodies(data: Detections, rows: np.ndarray) -> None:
    """Raise if `rows`, read as one body's frames, keep jumping back to an earlier row's pose."""
    is_return = np.zeros(len(rows), bool)
    for start in range(0, len(rows), _BLOCK_ROWS):
        poses = data.positions[rows[start : start + _BLOCK_ROWS], :, :2]
        steps = compute_pose_distances(poses[1:], poses[:-1])
        jumps = np.flatnonzero(steps > CONFIG.max_frame_motion) + 1
        for lag in range(2, CONFIG.max_alternating_bodies + 1):
            if len(jumps := jumps[jumps >= lag]):
                distances = compute_pose_distances(poses[jumps], poses[jumps - lag])
                limits = np.minimum(CONFIG.return_ratio * steps[jumps - 1], CONFIG.max_frame_motion)
                is_return[start + jumps[distances < limits]] = True
    run = CONFIG.min_alternating_rows
    returns = np.flatnonzero(is_return)
    runs = returns[: 1 - run][returns[run - 1 :] - returns[: 1 - run] == run - 1]
    # With frame numbers, a short run is a tracker that switches between people.
    if len(runs) and (data.keys is None or is_return.mean() > 0.5):
        raise HarflowError(
            f"from data row {rows[runs[0]] - 1}, the rows alternate between several bodies; add "
            "an `individual` column, or a `frame` column that is equal for simultaneous rows"
        )


def _drop_partial_tracks(data: Detections, groups: _Groups) -> _Groups:
    """Drop the tracks that have few frames and few joints, compared with the largest track."""
    row_joint_counts = np.isfinite(data.positions[..., 0]).sum(axis=1)
    largest = max(groups.values(), key=lambda rows: row_joint_counts[rows].sum())
    min_joints = row_joint_counts[largest].mean() * CONFIG.min_track_ratio
    min_length = len(largest) * CONFIG.min_track_ratio
    return {
        name: rows
        for name, rows in groups.items()
        if len(rows) >= min_length or row_joint_counts[rows].mean() >= min_joints
    }


def _record_links(data: Detections, chains: list[list[str]]) -> None:
    """Add the later names of each of `chains` to the `aliases` and `notes` of `data`."""
    links = []
    for first, *later in (chain for chain in chains if len(chain) > 1):
        data.aliases |= dict.fromkeys(later, first)
        links.append(f"{first!r} continues as {_abbreviate_list(list(map(repr, later)), ', ')}")
    if links:
        data.notes.append(f"renamed tracks are linked: {_abbreviate_list(links, '; ')}")


def _abbreviate_list(items: list[str], separator: str) -> str:
    surplus = len(items) - _MAX_LISTED_NAMES
    return separator.join(items[:_MAX_LISTED_NAMES]) + (f" and {surplus} more" * (surplus > 0))
