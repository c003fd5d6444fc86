"""Read the JSON files in which AlphaPose and MMPose store the results of a whole video."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from harflow.core import HarflowError
from harflow.io.documents import parse_json
from harflow.io.keypoints import joints
from harflow.io.keypoints.columns import parse_image_numbers
from harflow.io.keypoints.detections import Detections, check_array_size
from harflow.io.keypoints.unsupported import CSV_ADVICE
from harflow.utils.filesystem import check_file_size, open_text
from harflow.utils.linking import MAX_PER_FRAME

MAX_RESULTS_FILE = 2**30
"""Maximum file size in bytes."""
_MODELS = (joints.HALPE, joints.COCO_WHOLE_BODY, joints.HALPE_WHOLE_BODY)
_JOINTS_BY_COUNT = {len(model): model for model in _MODELS}
_ALPHAPOSE_MODELS = (joints.COCO, (*joints.HALPE, *joints.HANDS))
_ALPHAPOSE_JOINTS_BY_COUNT = _JOINTS_BY_COUNT | {len(model): model for model in _ALPHAPOSE_MODELS}
_ARRAY_KEYS = ("keypoints", "keypoint_scores")
type _Record = dict[str, Any]


def read_json(path: Path) -> Detections:
    """Read `path`, which is AlphaPose's list of detections or MMPose's list of frames."""
    check_file_size(path, MAX_RESULTS_FILE)
    with open_text(path) as file:
        document = parse_json(file.read(), _convert_arrays)
    metadata = document if isinstance(document, dict) else {}
    records = metadata.get("instance_info", document)
    if _has_records(records, "image_id", "keypoints"):
        return _read_alphapose(records)
    if _has_records(records, "frame_id", "instances"):
        return _read_mmpose(records, metadata.get("meta_info"))
    if "people" in metadata:
        raise HarflowError("one frame of OpenPose's output; give the directory with all frames")
    raise HarflowError(
        "this JSON file is neither AlphaPose's list of `image_id` and `keypoints`, nor MMPose's "
        f"list of `frame_id` and `instances`; export one of those, or {CSV_ADVICE}"
    )


def _convert_arrays(record: _Record) -> _Record:
    """Convert the keypoints of `record` to arrays, which take a fraction of the memory of lists."""
    if "image_id" in record or "keypoint_scores" in record or "bbox" in record:
        return record | {key: _get_array(record, key) for key in _ARRAY_KEYS if key in record}
    return record


def _get_array(record: _Record, key: str) -> np.ndarray:
    try:
        return np.asarray(record[key], dtype=float)
    except ValueError, TypeError, OverflowError:
        raise HarflowError(f"`{key}` must be an evenly nested list of numbers") from None


def _has_records(records: Any, *keys: str) -> bool:
    """Return whether `records` is a non-empty list of objects that each have `keys`."""
    return (
        isinstance(records, list)
        and bool(records)
        and all(isinstance(record, dict) and record.keys() >= {*keys} for record in records)
    )


def _stack_arrays(records: list[_Record], key: str) -> np.ndarray:
    arrays = [_get_array(record, key) for record in records]
    if len(shapes := sorted({array.shape for array in arrays})) > 1:
        raise HarflowError(f"the detections differ in the shape of `{key}`: {shapes[:2]}")
    check_array_size(len(arrays), *shapes[0])
    return np.array(arrays)


def _parse_track_ids(records: list[_Record], key: str, frames: np.ndarray) -> list[str] | None:
    """Return each record's track name; None if the values of `key` identify nobody."""
    names = []
    for record in records:
        value = record.get(key)
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        is_id = isinstance(value, int | float) and 0 <= value < 2**53
        names.append(f"{value:.0f}" if is_id else "")
    # Without tracking, AlphaPose gives every detection the id 0.
    if set(names) <= {"", "0"}:
        return None
    keys = list(zip(frames.tolist(), names, strict=True))
    counts = Counter(keys)
    return [name if counts[frame, name] == 1 else "" for frame, name in keys]


def _read_alphapose(records: list[_Record]) -> Detections:
    values = _stack_arrays(records, "keypoints")
    if values.ndim != 2 or not values.size or values.shape[1] % 3:
        raise HarflowError("`keypoints` must hold x, y and a score for each joint")
    values = values.reshape(len(values), -1, 3)
    count = values.shape[1]
    names = _ALPHAPOSE_JOINTS_BY_COUNT.get(count) or joints.list_numbered_joints(count)
    rows = Detections("AlphaPose JSON", names, values[..., :2], values[..., 2])
    images = [str(record["image_id"]) for record in records]
    rows.frames = parse_image_numbers(images)
    if rows.frames is None:
        indices = {image: index for index, image in enumerate(dict.fromkeys(images))}
        rows.frames, rows.is_sequence = np.array([indices[image] for image in images]), False
        note = "the images are not numbered as one video's frames, and are read in the file's order"
        rows.notes.append(note)
    if np.unique(rows.frames, return_counts=True)[1].max() > MAX_PER_FRAME:
        raise HarflowError(f"over {MAX_PER_FRAME} detections have the same `image_id`")
    rows.individuals = _parse_track_ids(records, "idx", rows.frames)
    return rows


def _read_mmpose(records: list[_Record], metadata: Any) -> Detections:
    frames: list[int] = []
    instances: list[_Record] = []
    for record in records:
        frame, items = record["frame_id"], record["instances"]
        if not isinstance(frame, int | float) or not 0 <= frame < 2**53 or frame % 1:
            raise HarflowError(f"`frame_id` must be a frame number, not {frame!r:.40}")
        if items != [] and not _has_records(items, "keypoints"):
            raise HarflowError(f"the `instances` of frame {frame} must each have `keypoints`")
        frames += [int(frame)] * (len(items) or 1)
        instances += items or [{}]  # A frame without people has an empty row.
    rows = [row for row, instance in enumerate(instances) if instance]
    if not rows:
        raise HarflowError("no frame has a person")
    detected = [instances[row] for row in rows]
    points = _stack_arrays(detected, "keypoints")
    if points.ndim != 3 or points.shape[2] not in (2, 3):
        raise HarflowError("`keypoints` must hold [x, y] or [x, y, z] for each joint")
    check_array_size(len(instances), *points.shape[1:])
    positions, confidence = np.full((len(instances), *points.shape[1:]), np.nan), None
    positions[rows] = points
    if _has_records(detected, "keypoint_scores"):
        scores = _stack_arrays(detected, "keypoint_scores")
        if scores.shape != points.shape[:2]:
            raise HarflowError("`keypoint_scores` must hold one number for each joint")
        confidence = np.full(positions.shape[:2], np.nan)
        confidence[rows] = scores
    numbers = np.array(frames) - (min(frames) == 1)  # MMPose's demo scripts count from 1.
    individuals = _parse_track_ids(instances, "track_id", numbers)
    names = _get_mmpose_joints(metadata, points.shape[1])
    return Detections("MMPose JSON", names, positions, confidence, numbers, individuals=individuals)


def _get_mmpose_joints(metadata: Any, count: int) -> tuple[str, ...]:
    """Return the canonical names of a known model's joints, or else those in `metadata`."""
    names = metadata.get("keypoint_id2name") if isinstance(metadata, dict) else None
    listed = joints.list_numbered_joints(count)
    if isinstance(names, dict) and names.keys() == set(map(str, range(count))):
        listed = tuple(str(names[str(number)]) for number in range(count))
        if listed[: len(joints.COCO)] != joints.COCO:
            return listed
    return _JOINTS_BY_COUNT.get(count, listed)
