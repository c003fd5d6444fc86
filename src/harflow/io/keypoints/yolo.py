"""Read the `labels` directory that Ultralytics YOLO writes with `save_txt`.

Each frame with a detection has a file, and each detection a line: the class, the box (centre, width
and height), x, y and optionally a confidence for each joint, and then optionally the detection's
confidence and its track id. Nothing in the file says which optional values are present.
"""

import re
from pathlib import Path

import numpy as np

from harflow.core import HarflowError
from harflow.io.keypoints.detections import Detections
from harflow.io.keypoints.directories import list_frame_files
from harflow.io.keypoints.joints import COCO, list_numbered_joints
from harflow.io.tables.number_lines import iter_number_lines
from harflow.utils.parallel import show_progress

MAX_FRAME_FILE = 2**20
"""Maximum size of one frame's file in bytes."""
COCO_PRIOR = 0.2
"""A line's layout is the one with most points in the box; 17 joints add this to that fraction."""
BOX_MARGIN = 0.1
"""How far a joint may lie outside its box, relative to the size of the box."""
_FRAME_FILE = re.compile(r"(?!\.)(?P<series>.*?)(?P<frame>[0-9]{1,15})\.txt", re.I)
_BOX_WIDTH = 5
"""The class and the box."""
_MIN_POINT_VALUES = 4


def is_yolo_directory(directory: Path) -> bool:
    """Return whether `directory` holds per-frame text files, and not images with their labels."""
    names = [path.name for path in directory.iterdir() if path.name[0] != "."]
    return 2 * len(list(filter(_FRAME_FILE.fullmatch, names))) > len(names)


def read_directory(directory: Path) -> Detections:
    """Read the keypoints of the text files in `directory`, which must be of one video."""
    files = list_frame_files(directory, _FRAME_FILE, "text")
    first_number = min(int(files[0]["frame"]), 1)  # YOLO numbers a video's frames from 1.
    frames, lines = [], []
    for file in show_progress(files, f"reading {directory.name}", "frame"):
        for _, line, _ in iter_number_lines(directory / file.string, MAX_FRAME_FILE):
            frames.append(int(file["frame"]) - first_number)
            lines.append(np.array(line))
    values, track_ids = _split_track_ids(lines)
    widths = [width for width in (3, 2) if (values.shape[1] - _BOX_WIDTH) % width <= 1]
    candidates = [_reshape_points(values, width) for width in widths]
    points = max(candidates, key=lambda candidate: _score_points(values, candidate))
    is_coco = points.shape[1] == len(COCO)
    return Detections(
        "YOLO labels",
        COCO if is_coco and not values[:, 0].any() else list_numbered_joints(points.shape[1]),
        points[..., :2],
        points[..., 2] if points.shape[2] == 3 else None,
        np.array(frames),
        individuals=track_ids,
    )


def _split_track_ids(lines: list[np.ndarray]) -> tuple[np.ndarray, list[str]]:
    """Return the `lines` as one array without track ids, and each line's id or ""."""
    widths = sorted(set(map(len, lines)))
    if not widths or widths[0] < _BOX_WIDTH + _MIN_POINT_VALUES:
        raise HarflowError("the files have no keypoints; run a YOLO pose model with save_txt=True")
    last_values = np.array([line[-1] for line in lines if len(line) == widths[-1]])
    has_ids = bool(((last_values >= 1) & (last_values == last_values.round())).all())
    if has_ids and len(widths) == 1 and (widths[0] - _BOX_WIDTH) % 3 == 0:
        has_ids = not _ends_with_joint(np.array(lines))
    width = widths[-1] - has_ids
    if widths[0] < width:  # Only a detection that is not tracked yet has a shorter line.
        raise HarflowError(
            f"the lines have from {widths[0]} to {widths[-1]} values; a file is truncated, or "
            "they are not the output of one YOLO pose model"
        )
    track_ids = [f"{line[width]:.0f}" if len(line) > width else "" for line in lines]
    return np.array([line[:width] for line in lines]), track_ids


def _ends_with_joint(values: np.ndarray) -> bool:
    """Return whether the integers that end the lines `values` are a joint's score, and no id."""
    points = _reshape_points(values, 3)
    if np.isin(points[..., 2], (0, 1, 2)).all():  # The visibility flags of training labels.
        return True
    alternative = _score_points(values, _reshape_points(values[:, :-1], 2))
    return bool((values[:, -1] == 1).all()) and _score_points(values, points) >= alternative


def _reshape_points(values: np.ndarray, width: int) -> np.ndarray:
    """Return (lines, joints, `width`), without a trailing confidence of the detection."""
    joint_count = (values.shape[1] - _BOX_WIDTH) // width
    return values[:, _BOX_WIDTH : _BOX_WIDTH + joint_count * width].reshape(-1, joint_count, width)


def _score_points(values: np.ndarray, points: np.ndarray) -> float:
    """Return the fraction of the visible `points` within their box in `values`, plus the prior."""
    visible = (points[..., :2] != 0).any(axis=2)
    offsets = np.abs(points[..., :2] - values[:, None, 1:3])
    is_inside = (offsets <= values[:, None, 3:5] * (0.5 + BOX_MARGIN)).all(axis=2)
    fraction = (is_inside & visible).sum() / max(visible.sum(), 1)
    return float(fraction + COCO_PRIOR * (points.shape[1] == len(COCO)))
