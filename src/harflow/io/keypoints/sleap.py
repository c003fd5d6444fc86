"""Read SLEAP's projects (`.slp`), its analysis HDF5, and sleap-io's CSV with a row per frame."""

import re
from collections import Counter, defaultdict
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from harflow.core import HarflowError
from harflow.io.documents import parse_json
from harflow.io.keypoints import columns
from harflow.io.keypoints.detections import CONFIG, MAX_VALUES, Detections, check_array_size
from harflow.io.keypoints.hdf5 import get_member, read_array, read_strings
from harflow.io.tables.cells import Column, find_columns
from harflow.io.tables.numeric import read_columns
from harflow.io.tables.sheet import Sheet
from harflow.utils.linking import MAX_TRACKLETS, compute_pose_distances

if TYPE_CHECKING:
    import h5py

MAX_SCANNED_VALUES = 10 * MAX_VALUES
"""Maximum size of an analysis file's `tracks`, which is mostly NaN if there are many names."""
MAX_FRAMES = 20_000_000
"""Maximum length of an analysis file."""
MAX_FORMAT = 4
"""The first version of the `.slp` format that is not known."""
_TILE_VALUES = 2**19
"""The number of coordinates that are read at once."""
_AXES = ("frame", "track", "node", "xy")
_SLOT_TITLE = re.compile(r"(?P<slot>[^.]+)\.(?P<joint>.+)\.(?P<quantity>x|y|z|score)", re.I)
_NUMBERED_SLOT = re.compile(r"inst[0-9]+", re.I)
_KEY_NAMES = {"frame": "frame frameidx", "video": "videopath video", "individual": "track"}
type _Table = dict[str, np.ndarray]


def read_analysis(file: h5py.File) -> Detections:
    """Read an analysis file in tiles, and keep only the (frame, track) pairs that have a point."""
    joints, tracks = read_strings(file, "node_names"), get_member(file, "tracks")
    # sleap-io names the axes. SLEAP writes them for MATLAB, or in the reverse order.
    axes = ["track", "xy", "node", "frame"][:: 1 if tracks.shape[1:3] == (2, len(joints)) else -1]
    if "dims" in tracks.attrs:
        axes = list(parse_json(tracks.attrs["dims"]))
    frame_count, track_count, *pose_shape = (tracks.shape[axes.index(axis)] for axis in _AXES)
    if tracks.ndim != 4 or pose_shape not in ([len(joints), 2], [len(joints), 3]):
        raise HarflowError(f"the shape of 'tracks' does not match the {len(joints)} 'node_names'")
    for count, limit, noun in (
        (tracks.size, MAX_SCANNED_VALUES, "values"),
        (frame_count, MAX_FRAMES, "frames"),
        (track_count, MAX_TRACKLETS, "tracks"),
    ):
        if not 0 < count <= limit:
            raise HarflowError(f"'tracks' has {count:,} {noun}, and the limit is {limit:,}")
    frames, slots, positions, scores = _read_occupied_rows(file, axes)
    rows = Detections("SLEAP analysis HDF5", joints, positions, scores, frames)
    rows.frame_count = frame_count
    names = read_strings(file, "track_names") if "track_names" in file else []
    is_tracked = len(names) == len(set(names)) == track_count
    if is_tracked and not (_may_be_untracked(file, names) and _has_swaps(rows, slots)):
        rows.individuals = [names[slot] for slot in slots.tolist()]
    rows.clear_zero_confidence()
    return rows


def _read_occupied_rows(file: h5py.File, axes: list[str]) -> tuple[np.ndarray, ...]:
    """Return the frame, track index, pose and scores of each detection, sorted by frame."""
    tracks = get_member(file, "tracks")
    scores = get_member(file, "point_scores") if "point_scores" in file else None
    for dataset in (tracks, scores):
        if dataset is not None:
            check_array_size(*dataset.chunks or (), max(dataset.dtype.itemsize // 8, 1))
    sizes = dict(zip(axes, tracks.shape, strict=True))
    chunks = dict(zip(axes, tracks.chunks or [1] * len(axes), strict=True))
    frame_values = chunks["track"] * sizes["node"] * sizes["xy"]
    # Whole chunks are read, so that none is decompressed twice.
    frame_step = chunks["frame"] * max(_TILE_VALUES // (frame_values * chunks["frame"]), 1)
    check_array_size(frame_step, frame_values)
    tiles, value_count = [], 0
    starts = product(
        range(0, sizes["frame"], frame_step), range(0, sizes["track"], chunks["track"])
    )
    for frame, track in starts:
        window = {
            "frame": slice(frame, frame + frame_step),
            "track": slice(track, track + chunks["track"]),
        }
        poses = _read_tile(tracks, axes, window)
        occupied = np.nonzero(np.isfinite(poses[..., 0]).any(axis=2))
        poses = poses[occupied]
        check_array_size(value_count := value_count + poses.size)
        confidence = np.full(poses.shape[:2], np.nan)
        if scores is not None and len(poses):
            confidence[:] = _read_tile(scores, [a for a in axes if a != "xy"], window)[occupied]
        tiles.append((occupied[0] + frame, occupied[1] + track, poses, confidence))
    order = np.lexsort([np.concatenate([tile[key] for tile in tiles]) for key in (1, 0)])
    return tuple(np.concatenate(parts)[order] for parts in zip(*tiles, strict=True))


def _read_tile(dataset: h5py.Dataset, axes: list[str], window: dict[str, slice]) -> np.ndarray:
    """Read `window` of `dataset`, whose axes are named `axes`, in the order of `_AXES`."""
    values = np.asarray(dataset[tuple(window.get(axis, slice(None)) for axis in axes)], float)
    return values.transpose([axes.index(axis) for axis in _AXES if axis in axes])


def _may_be_untracked(file: h5py.File, names: list[str]) -> bool:
    """Return whether `names` may be those that sleap-io gives to untracked instances."""
    if names != [f"track_{slot}" for slot in range(len(names))] or "tracking_scores" not in file:
        return False
    return not (np.abs(read_array(file, "tracking_scores")) > 0).any()


def _has_swaps(rows: Detections, slots: np.ndarray) -> bool:
    """Return whether a body is ever much nearer to another slot's previous pose than to its own."""
    assert rows.frames is not None
    keys = rows.frames * (slots.max(initial=0) + 1) + slots
    previous_keys = keys - (slots.max(initial=0) + 1)
    for start in range(0, len(keys), 2048):
        block = np.arange(start, min(start + 2048, len(keys)))
        previous = np.searchsorted(keys, previous_keys[block])
        is_continued = keys[previous] == previous_keys[block]
        block, previous = block[is_continued], previous[is_continued]
        steps = compute_pose_distances(rows.positions[block], rows.positions[previous])
        for index in np.flatnonzero(steps > CONFIG.max_frame_motion):
            frame = rows.frames[previous[index]]
            others = rows.positions[slice(*np.searchsorted(rows.frames, [frame, frame + 1]))]
            nearest = compute_pose_distances(others, rows.positions[block[index]]).min()
            if nearest < CONFIG.return_ratio * steps[index]:
                return True
    return False


def read_project(file: h5py.File) -> Detections:
    """Read a project of one video. A user's instance replaces the prediction that it corrects."""
    version = float(get_member(file, "metadata").attrs["format_id"])
    if version >= MAX_FORMAT:
        raise HarflowError(f"version {version:g} of .slp is not read; export Analysis HDF5")
    frames, instances = _read_table(file, "frames"), _read_table(file, "instances")
    counts = frames["instance_id_end"].astype(int) - frames["instance_id_start"].astype(int)
    if not counts.any():
        raise HarflowError("the project has no instances")
    check_array_size(int(counts.sum()), 8)
    _check_single_video(file, frames["video"][counts > 0].astype(int))
    offsets = frames["instance_id_start"].astype(int) - (np.cumsum(counts) - counts)
    indices = np.arange(counts.sum()) + np.repeat(offsets, counts)
    instances = {name: column[indices] for name, column in instances.items()}
    instances["frame"] = np.repeat(frames["frame_idx"].astype(int), counts)
    selection = _select_instances(instances)
    instances = {name: column[selection] for name, column in instances.items()}
    joints = _read_joint_names(file, instances["skeleton"].astype(int))
    positions, scores = _read_points(file, instances, len(joints))
    if version < 1.1:  # The origin was a pixel's corner, and is now its centre.
        positions -= 0.5
    rows = Detections("SLEAP project", joints, positions, scores, instances["frame"])
    rows.individuals = _read_track_names(file, instances)
    rows.clear_zero_confidence()
    if replaced_count := len(indices) - len(selection):
        rows.notes.append(f"predictions replaced by a user's instances: {replaced_count}")
    return rows


def _read_table(file: h5py.File, name: str) -> _Table:
    """Return the columns of a table: a compound dataset, a 2D dataset or a group of columns."""
    member = get_member(file, name)
    if not hasattr(member, "dtype"):
        return {column: read_array(member, column) for column in member}
    values = read_array(file, name)
    if values.dtype.names:
        return {column: values[column] for column in values.dtype.names}
    names = parse_json(member.attrs["field_names"])
    return dict(zip(names, values.reshape(-1, len(names)).T, strict=True))


def _check_single_video(file: h5py.File, video_indices: np.ndarray) -> None:
    if len(indices := np.unique(video_indices).tolist()) == 1:
        return
    videos = dict(enumerate(map(parse_json, read_strings(file, "videos_json"))))
    names = []
    for index in indices:
        video = videos.get(index, {})
        filename = str(video.get("backend", video).get("filename", "")).replace("\\", "/")
        names.append(f"{index}: {filename.rpartition('/')[2]}")
    advice = "export Analysis HDF5 from SLEAP's File menu, which writes a file for each"
    columns.reject_several_videos(names, advice)


def _select_instances(instances: _Table) -> np.ndarray:
    """Return the indices of the user's instances and the uncorrected predictions, by frame."""
    is_user, tracks = instances["instance_type"] == 0, instances["track"].astype(int)
    keys = instances["frame"] * (tracks.max() + 2) + tracks
    is_replaced = np.isin(instances["instance_id"], instances["from_predicted"][is_user])
    is_replaced |= np.isin(keys, keys[is_user & (tracks >= 0)])
    order = np.lexsort((~is_user, instances["frame"]))
    return np.asarray(order[(is_user | ~is_replaced)[order]])


def _read_joint_names(file: h5py.File, skeleton_indices: np.ndarray) -> list[str]:
    if len(indices := np.unique(skeleton_indices)) > 1:
        raise HarflowError(f"the instances have {len(indices)} different skeletons; keep one")
    if "skeletons_json" in file:
        skeletons = parse_json(read_strings(file, "skeletons_json")[0].rstrip("\0"))
        return list(map(str, skeletons[indices[0]]["nodes"]))
    metadata: Any = parse_json(get_member(file, "metadata").attrs["json"])
    skeleton = metadata["skeletons"][indices[0]]
    nodes = skeleton.get("nx_graph", skeleton)["nodes"]
    return [str(metadata["nodes"][node["id"]]["name"]) for node in nodes]


def _read_points(
    file: h5py.File, instances: _Table, joint_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions (instances, joints, 2) and scores. A user's points have no score."""
    starts = instances["point_id_start"].astype(int)
    if (instances["point_id_end"].astype(int) - starts != joint_count).any():
        raise HarflowError(f"an instance does not have the skeleton's {joint_count} points")
    check_array_size(len(starts), joint_count, 2)
    positions = np.full((len(starts), joint_count, 2), np.nan)
    scores = np.full(positions.shape[:2], np.nan)
    is_user = instances["instance_type"] == 0
    for name, mask in (("points", is_user), ("pred_points", ~is_user)):
        if mask.any():
            points, indices = _read_table(file, name), starts[mask, None] + np.arange(joint_count)
            for axis, column in enumerate("xy"):
                values = np.where(points["visible"], points[column], np.nan)
                positions[mask, :, axis] = values[indices]
            scores[mask] = points["score"][indices] if "score" in points else np.nan
    return positions, scores


def _read_track_names(file: h5py.File, instances: _Table) -> list[str]:
    """Return each instance's track name; "" without a track, or for a track's second in a frame."""
    names = [str(parse_json(track)[1]) for track in read_strings(file, "tracks_json")]
    counts = Counter(names)  # Merged projects repeat names.
    names = [name if counts[name] == 1 else f"{name}_{i}" for i, name in enumerate(names)]
    tracks = instances["track"].astype(int)
    keys = instances["frame"] * (len(names) + 1) + tracks
    is_first = np.zeros(len(keys), bool)
    is_first[np.unique(keys, return_index=True)[1]] = True
    return [names[track] if track >= 0 else "" for track in np.where(is_first, tracks, -1).tolist()]


def is_frames_header(cells: list[str]) -> bool:
    """Return whether `cells` are sleap-io's titles for a row per frame, such as `inst0.head.x`."""
    titles = set(map(str.casefold, cells))
    slots = {match["slot"] for match in map(_SLOT_TITLE.fullmatch, titles) if match}
    is_slot = (_NUMBERED_SLOT.fullmatch(slot) or f"{slot}.score" in titles for slot in slots)
    if not slots or not all(is_slot):
        return False
    keys = find_columns(cells, _KEY_NAMES)
    return "frame" in keys and "individual" not in keys


def read_frames_csv(sheet: Sheet) -> Detections:
    """Read `sheet`, whose header satisfies `is_frames_header`. A slot's track can vary by row."""
    matches = map(_SLOT_TITLE.fullmatch, sheet.header)
    wide = columns.WideColumns([match.groups() if match else ("", "", "") for match in matches])
    keys = find_columns(sheet.header, _KEY_NAMES)
    track_titles = [f"{slot.casefold()}.track" for slot in wide.individuals]
    for index, title in enumerate(sheet.header):
        if title.casefold() in track_titles:
            keys[title.casefold()] = Column(index, title)
    values, texts = read_columns(sheet, wide.indices, [key.index for key in keys.values()])
    cells = defaultdict(lambda: [""] * len(values), zip(keys, texts, strict=True))
    columns.reject_several_videos(cells["video"], "export a file for each")
    frames = columns.parse_frames(sheet, cells["frame"], keys["frame"], zero_based=True)
    rows = wide.build_detections("SLEAP CSV with a row for each frame", values, frames)
    defaults = ["" if _NUMBERED_SLOT.fullmatch(slot) else slot for slot in wide.individuals]
    names = [
        cell or default
        for row in zip(*(cells[title] for title in track_titles), strict=True)
        for cell, default in zip(row, defaults, strict=True)
    ]
    rows.individuals = columns.parse_individuals(names, Column(0, "track"))
    rows.clear_zero_confidence()
    return rows
