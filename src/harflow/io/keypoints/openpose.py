"""Read the output of OpenPose's `--write_json`: a directory with a JSON file for each frame."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from harflow.core import HarflowError
from harflow.io.documents import parse_json
from harflow.io.keypoints import joints
from harflow.io.keypoints.detections import CONFIG, Detections, check_array_size
from harflow.io.keypoints.directories import list_frame_files
from harflow.io.tables.sheet import wrap_file_errors
from harflow.utils.filesystem import check_file_size
from harflow.utils.parallel import show_progress

MAX_FRAME_FILE = 8 * 2**20
"""Maximum size of one frame's file in bytes."""
_FRAME_FILE = re.compile(r"(?!\.)(?P<series>.*?)(?P<frame>[0-9]{1,15})[^0-9]*\.json", re.I)
_PARTS = ("pose", "hand_left", "hand_right")
_MODELS = (joints.BODY_15, joints.COCO, joints.BODY_18, joints.BODY_25, joints.HALPE)
_JOINTS_BY_COUNT = {len(model): model for model in (*_MODELS, joints.MEDIAPIPE)}
"""The joints of OpenPose's models, and of other trackers that write its format."""
_JOINTS_BY_COUNT |= {133: (*joints.COCO, *joints.FEET), 135: joints.BODY_25B}  # Then face, hands.


def is_openpose_directory(directory: Path) -> bool:
    """Return whether `directory` holds per-frame JSON, and not images with a few JSON files."""
    names = [path.name for path in directory.iterdir() if path.name[0] != "."]
    files = list(filter(_FRAME_FILE.fullmatch, names))
    return 2 * len(files) > len(names) or any(name.endswith("_keypoints.json") for name in files)


def read_directory(directory: Path) -> Detections:
    """Read the bodies and hands of the JSON files in `directory`, which must be of one video."""
    files = list_frame_files(directory, _FRAME_FILE, "JSON")
    frames, individuals, notes = [], [], []
    parts: dict[str, list[np.ndarray | None]] = {part: [] for part in _PARTS}
    for file in show_progress(files, f"reading {directory.name}", "frame"):
        path = directory / file.string
        with wrap_file_errors(path):
            for person in _read_people(path) or [{}]:  # A frame without people has an empty row.
                frames.append(int(file["frame"]))
                individuals.append(_parse_person_id(person))
                has_depth = any(person.get(f"{part}_keypoints_3d") for part in _PARTS)
                for part, poses in parts.items():
                    poses.append(_parse_part(person, part, has_depth))
                if person.get("face_keypoints_2d"):
                    notes = ["the keypoints of faces are not used"]
    values, body_count = _stack_parts(parts)
    hands = joints.HANDS[: values.shape[1] - body_count]
    names = [*_infer_joint_names(values[:, :body_count]), *hands]
    rows = Detections("OpenPose JSON", names, values[..., :-1], values[..., -1], np.array(frames))
    optional_count = len(hands) if body_count else 0
    return replace(rows, individuals=individuals, notes=notes, optional_joint_count=optional_count)


def _stack_parts(parts: dict[str, list[np.ndarray | None]]) -> tuple[np.ndarray, int]:
    """Return the body and any hands as (rows, joints, axes + 1), and the body's joint count."""
    body, left, right = ({p.shape for p in poses if p is not None} for poses in parts.values())
    hands = left | right
    if not body and not hands:
        raise HarflowError("no file has a person")
    widths, hand_count = {width for _, width in body | hands}, len(joints.HANDS) // 2
    if len(body) > 1 or len(widths) > 1:
        raise HarflowError("the files differ in their joints")
    if counts := {count for count, _ in hands} - {hand_count}:
        raise HarflowError(f"a hand has {min(counts)} points, and {hand_count} are expected")
    body_count = body.pop()[0] if body else 0
    shape = len(parts["pose"]), body_count + 2 * hand_count * bool(hands), widths.pop()
    check_array_size(*shape)
    values = np.zeros(shape)
    for start, poses in zip((0, body_count, body_count + hand_count), parts.values(), strict=True):
        for row, pose in enumerate(poses):
            if pose is not None:
                values[row, start : start + len(pose)] = pose
    return values, body_count


def _read_people(path: Path) -> list[dict[str, Any]]:
    check_file_size(path, MAX_FRAME_FILE)
    document = parse_json(path.read_bytes())
    people = document.get("people") if isinstance(document, dict) else None
    if not isinstance(people, list) or not all(isinstance(person, dict) for person in people):
        raise HarflowError("not OpenPose's JSON, which has a list of `people`")
    return people


def _parse_person_id(person: dict[str, Any]) -> str:
    """Return the track name, or "" for the [-1] that OpenPose writes without tracking."""
    number = person.get("person_id")
    number = number[0] if isinstance(number, list) and number else number
    return str(number) if isinstance(number, int) and number >= 0 else ""


def _parse_part(person: dict[str, Any], part: str, has_depth: bool) -> np.ndarray | None:
    """Return `part` of `person` as (joints, axes + 1) with the confidence last, or None."""
    for suffix, width in [("_3d", 4)] if has_depth else [("_2d", 3), ("", 3)]:
        key = f"{part}_keypoints{suffix}"
        if person.get(key):
            try:
                return np.array(person[key], dtype=float).reshape(-1, width)
            except ValueError, TypeError, OverflowError:
                raise HarflowError(f"{key} must hold {width} numbers for each joint") from None
    return None


def _infer_joint_names(values: np.ndarray) -> tuple[str, ...]:
    count = values.shape[1]
    if count == 25 and _is_body_25b(values):
        return joints.COCO_25 if _is_coco_25(values) else joints.BODY_25B
    names = _JOINTS_BY_COUNT.get(count, ())
    return (*names, *(f"joint_{number}" for number in range(len(names), count)))


def _is_body_25b(values: np.ndarray) -> bool:
    """Distinguish BODY_25B and COCO_25 from BODY_25: the file does not name its 25 joints.

    Joint 0 is the nose, and 5 a shoulder or the neck. Joint 2 is an eye, or the other shoulder.
    """
    visible = values[..., -1] > 0
    points = values[visible[:, [0, 2, 5]].all(axis=1)][..., :2]
    if not len(points):  # From behind, the face is occluded and the shoulders are not.
        return bool(visible[:, [1, 2]].sum() < visible[:, [5, 6]].sum() * CONFIG.max_occluded_ratio)
    to_joint_2, to_shoulder = np.linalg.norm(points[:, [2, 5]] - points[:, :1], axis=2).T
    return bool((to_joint_2 < CONFIG.max_eye_distance * to_shoulder).mean() > 0.5)


def _is_coco_25(values: np.ndarray) -> bool:
    """Distinguish COCO_25, which inserts the neck at 5 and the hip centre at 14, from BODY_25B."""
    points = np.where(values[..., -1:] > 0, values[..., :2], np.nan)

    def measure_distances(first: int, second: int) -> np.ndarray:
        return np.asarray(np.linalg.norm(points[:, first] - points[:, second], axis=1))

    # Joints 17 and 18 are the ankles, near the knee 15; or the neck and head, near the shoulder 5.
    margins = np.concatenate([measure_distances(j, 5) - measure_distances(j, 15) for j in (17, 18)])
    if np.isfinite(margins).any():
        return bool((margins > 0).sum() > (margins < 0).sum())
    # Without legs: joint 5 lies between the shoulders 6 and 7, and nearer to the nose than they.
    offsets = np.linalg.norm(points[:, 5] - points[:, 6:8].mean(axis=1), axis=1)
    to_shoulder = np.minimum(measure_distances(0, 6), measure_distances(0, 7))
    is_neck = offsets < CONFIG.max_neck_offset * measure_distances(6, 7)
    is_neck &= ~(measure_distances(0, 5) > CONFIG.max_neck_distance * to_shoulder)
    return bool(2 * is_neck.sum() > np.isfinite(offsets).sum())
