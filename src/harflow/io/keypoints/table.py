"""Read keypoint tables with at most one header row: harflow's, SLEAP's and MediaPipe scripts'.

A row holds either all joints of one individual in one frame, or a single joint.
"""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from harflow.core import HarflowError
from harflow.io.keypoints import columns
from harflow.io.keypoints.columns import CONFIDENCES, JointColumns
from harflow.io.keypoints.detections import Detections, check_array_size
from harflow.io.keypoints.joints import MEDIAPIPE, normalize_joint_name
from harflow.io.tables.cells import (
    NA_VALUES,
    Column,
    find_columns,
    is_number,
    reject_duplicate_columns,
    split_name_and_unit,
)
from harflow.io.tables.numeric import read_columns
from harflow.io.tables.sheet import Sheet, find_sheet
from harflow.utils.filesystem import open_text

_KEY_NAMES = {
    "frame": "frame framecount framenumber frameindex frameidx frameid framenum frameno",
    "time": "time timestamp t timestamps elapsed elapsedtime videotime",
    "individual": "individual individuals track person tracking tracker identity animal body "
    "skeleton player personid trackid bodyid id subject participant",
    "fps": "fps framerate",
    "video": "video videopath videofile",
}
_KEYS_ONLY_WITH_ID = ("tracking", "tracker", "body", "skeleton")
"""`tracking_id` names an individual, whereas `tracking` is a state."""
_JOINT_KEY_NAMES = {
    "joint": "joint landmark keypoint keypoints bodypart bodyparts node marker point kp lm name "
    "part id index idx",
    "group": "landmarktype type handedness hand side",
}
"""The additional key columns of a table with a row for each joint."""
_QUANTITY = f"(?P<quantity>{'|'.join(('x', 'y', 'z', *CONFIDENCES))})"
_DELIMITER = r"[\s_.:\-]+"
_TITLE_STYLES = (
    re.compile(rf"(?P<joint>){_QUANTITY}", re.I),  # x
    re.compile(rf"(?P<joint>.+?){_DELIMITER}{_QUANTITY}", re.I),  # nose_x
    re.compile(rf"{_QUANTITY}{_DELIMITER}(?P<joint>.+)", re.I),  # x_nose
    re.compile(rf"{_QUANTITY}(?P<joint>[0-9].*)", re.I),  # x1
    re.compile(r"(?P<joint>.+[a-z0-9])(?P<quantity>[XYZ]|Visibility|Confidence|Score)"),  # NoseX
    re.compile(rf"(?P<joint>.*[0-9]){_QUANTITY}", re.I),  # kp1x
    re.compile(rf"(?P<joint>[a-z_]+?){_DELIMITER}{_QUANTITY}_?(?P<number>[0-9]+)", re.I),  # pose_x1
)
_UNIT = re.compile(r"\s*[(\[](px|pixels?|m|cm|mm)[)\]]$", re.I)
_WORLD = re.compile(r"(?i:(^|[\s_.\-])world(?=$|[\s_.\-]))|(?<=[a-z])World|^[Ww]orld(?=[A-Z])")
_BOUNDING_BOX = re.compile(r"(bbox|bounding_box)(_.*)?|min|max")


def is_header(cells: list[str]) -> bool:
    """Return whether `cells` name the x and y columns of a joint."""
    return _has_joint_titles(*cells)


@lru_cache(8)  # The files of a data set share their header.
def _has_joint_titles(*cells: str) -> bool:
    pairs = {title[:2] for title in map(_parse_title, cells) if title}
    joints = {joint for joint, quantity in pairs if quantity == "x" and (joint, "y") in pairs}
    return any(joints) or (bool(joints) and "joint" in find_columns(cells, _JOINT_KEY_NAMES))


def read_table(sheet: Sheet) -> Detections:
    """Read `sheet`, whose header satisfies `is_header`."""
    joints, keys, notes = _parse_header(*sheet.header)
    # Without these keys the row index is the frame number, so an empty row is a missing frame.
    is_positional = not keys.keys() & {"frame", "time", "joint"}
    key_indices = [column.index for column in keys.values()]
    values, texts = read_columns(sheet, joints.indices, key_indices, keep_empty_rows=is_positional)
    cells = dict(zip(keys, texts, strict=True))
    columns.reject_several_videos(cells.get("video", ()), "write a file for each")
    is_sleap = _is_sleap_header(*sheet.header)
    format = "SLEAP CSV" if is_sleap else "keypoint table"
    rows = Detections(format, [*joints.coordinates], *joints.split_values(values), notes=[*notes])
    if is_sleap:
        rows.clear_zero_confidence()
    if "frame" in cells:
        rows.frames = columns.parse_frames(sheet, cells["frame"], keys["frame"], is_sleap)
    if "time" in cells:
        columns.assign_times(rows, sheet, cells["time"], keys["time"])
    if "fps" in cells:
        rates = set(columns.parse_column(sheet, cells["fps"], keys["fps"]).tolist())
        rates = {rate for rate in rates if 0 < rate < np.inf}
        rows.fps = rates.pop() if len(rates) == 1 else None  # Otherwise it is a processing speed.
    if "individual" in cells:
        rows.individuals = columns.parse_individuals(cells["individual"], keys["individual"])
        name, _ = split_name_and_unit(keys["individual"].title)
        rows.has_subject_names = name in ("subject", "participant")
    return _group_joint_rows(rows, cells["joint"], cells.get("group")) if "joint" in cells else rows


@lru_cache(8)
def _is_sleap_header(*header: str) -> bool:
    titles = {re.sub(r"[\W_]", "", title).casefold() for title in header}
    return "frameidx" in titles and not titles.isdisjoint(("instancescore", "trackscore"))


@lru_cache(8192)
def _parse_title(title: str) -> tuple[str, str, int] | None:
    """Parse `Nose X` as ("nose", "x", index of its style). A bare `x` has an empty joint."""
    if len(title) > 200:
        return None
    title = _WORLD.sub("", _UNIT.sub("", title)).strip("_. ")
    for style, pattern in enumerate(_TITLE_STYLES):
        if match := pattern.fullmatch(title):
            joint = normalize_joint_name(match["joint"] + match.groupdict().get("number", ""))
            joint = f"joint_{joint}" if joint.isdecimal() else joint
            quantity = match["quantity"].casefold()
            return None if _BOUNDING_BOX.fullmatch(joint) else (joint, quantity, style)
    return None


@lru_cache(8)  # The files of a data set share their header.
def _parse_header(*header: str) -> tuple[JointColumns, dict[str, Column], list[str]]:
    """Return the joints' columns, the key columns by role, and notes."""
    joints, notes = _find_joint_columns(header)
    keys = find_columns(header, _JOINT_KEY_NAMES) if len(joints.coordinates) == 1 else {}
    keys = keys if "joint" in keys else {}
    titles = ["" if title.casefold() in _KEYS_ONLY_WITH_ID else title for title in header]
    for column in keys.values():
        titles[column.index] = ""
    keys |= find_columns(titles, _KEY_NAMES)
    if "time" in keys and keys["time"].unit == "frames":
        keys.setdefault("frame", keys.pop("time"))
    if "video" in keys and keys["video"].unit:  # `video_frame` names no video.
        del keys["video"]
    reject_duplicate_columns(header, keys)
    if "" in joints.coordinates and "joint" not in keys:
        raise HarflowError("x and y need a column that names the joint, or names such as nose_x")
    return joints, keys, notes


def _find_joint_columns(header: tuple[str, ...]) -> tuple[JointColumns, list[str]]:
    """Select the coordinates of the majority style, since `x_offset` beside `nose_x` is no joint.

    MediaPipe's image coordinates are preferred to its world coordinates. Also return notes.
    """
    titles = {index: title for index, title in enumerate(map(_parse_title, header)) if title}
    styles = Counter(style for _, quantity, style in titles.values() if quantity in ("x", "y"))
    majority_style = max(sorted(styles, reverse=True), key=styles.__getitem__)
    image, world = JointColumns(), JointColumns()
    for index, (joint, quantity, style) in titles.items():
        if style == majority_style or quantity in CONFIDENCES:
            (world if _WORLD.search(header[index]) else image).add_column(joint, quantity, index)
    if any("x" in quantities for quantities in image.joints.values()):
        note = "has image and world coordinates; the image coordinates are used"
        return image, [note] if world.joints else []
    for joint, quantities in image.joints.items():
        world.joints[joint] = quantities | world.joints.get(joint, {})
    return world, []


def _group_joint_rows(rows: Detections, cells: list[str], groups: list[str] | None) -> Detections:
    """Convert a row per joint to a row per detection.

    `cells` name each row's joint, and `groups` the body part within which it is numbered, such as
    a hand. A joint that recurs for the same frame and individual starts another detection.
    """
    if groups and len(set(groups)) > 1:
        cells = [cell and f"{group} {cell}" for group, cell in zip(groups, cells, strict=True)]
    names = {}
    for cell in dict.fromkeys(cells):
        number = re.fullmatch(r"([0-9]+)([.,]0)?", cell)
        names[cell] = f"joint_{number[1]}" if number else normalize_joint_name(cell)
    joints = {name: index for index, name in enumerate(dict.fromkeys(filter(None, names.values())))}
    keys = [0.0] * len(cells) if rows.keys is None else np.nan_to_num(rows.keys, nan=-1).tolist()
    individuals = rows.get_names()
    occurrences: dict[tuple[float, str], list[int]] = {}
    detections: dict[tuple[float, str, int], int] = {}
    targets = np.empty((len(cells), 2), int)
    for row, key in enumerate(zip(keys, individuals, strict=True)):
        joint = joints.get(names[cells[row]], -1)
        if key not in occurrences:
            check_array_size(len(occurrences) + 1, 8 * len(joints))
            occurrences[key] = [0] * (len(joints) + 1)
        occurrences[key][joint] += 1
        targets[row] = (
            detections.setdefault((*key, occurrences[key][joint]), len(detections)),
            joint,
        )
    first_rows = np.unique(targets[:, 0], return_index=True)[1]
    has_joint = targets[:, 1] >= 0
    check_array_size(len(detections), len(joints), 3)

    def fill_table(values: np.ndarray) -> np.ndarray:
        table = np.full((len(detections), len(joints), *values.shape[2:]), np.nan)
        table[*targets[has_joint].T] = values[has_joint, 0]
        return table

    rows.format, rows.joints = "keypoint table with a row for each joint", list(joints)
    rows.positions = fill_table(rows.positions)
    rows.confidence = None if rows.confidence is None else fill_table(rows.confidence)
    rows.frames = None if rows.frames is None else rows.frames[first_rows]
    rows.times = None if rows.times is None else rows.times[first_rows]
    rows.individuals = [individuals[row] for row in first_rows]
    return rows


def find_headerless_table(path: Path) -> Sheet | None:
    """Find rows of 2 to 4 numbers per MediaPipe landmark in `path`, after an optional index.

    The `header` of the result is the first such row. Its values may be missing.
    """

    def is_landmark_row(cells: list[str]) -> bool:
        per_joint, offset = divmod(len(cells), len(MEDIAPIPE))
        if not 2 <= per_joint <= 4 or offset > 1:
            return False
        filled = [cell for cell in cells[offset:] if cell.casefold() not in NA_VALUES]
        if offset and not filled:  # The index of a missing frame, and not a title.
            return is_number(cells[0])
        # A separator at the end of each row must not turn the first x into an index.
        return all(map(is_number, filled)) and not (offset and all(cells[:-1]) and not cells[-1])

    sheet = find_sheet(path, is_landmark_row)
    # Numbers under an unrecognized header are not MediaPipe's.
    return None if sheet and any(sum(map(bool, cells)) > 8 for _, cells in sheet.above) else sheet


def read_headerless_table(sheet: Sheet) -> Detections:
    """Read a `sheet` from `find_headerless_table`. pandas' default header 0, 1, 2 is skipped."""
    per_joint, offset = divmod(len(sheet.header), len(MEDIAPIPE))
    indices = range(offset, len(sheet.header))
    if sheet.header[offset:] != [str(number) for number in range(len(indices))]:
        header = [str(number + 1) for number in range(len(sheet.header))]
        # Leading empty rows are missing frames, except one that separates a title from the data.
        title_line = _find_last_title(sheet)
        line = min(title_line + 1, sheet.line - 1) if title_line else 0
        sheet = replace(sheet, header=header, line=line)
    values, _ = read_columns(sheet, indices, keep_empty_rows=True)
    values = values.reshape(-1, len(MEDIAPIPE), per_joint)
    # Depth is relative to the hips, so some of it is negative. Visibility never is.
    has_scores = per_joint == 4 or (per_joint == 3 and not np.any(values[..., 2] < 0))
    positions, confidence = (values[..., :-1], values[..., -1]) if has_scores else (values, None)
    order = ", ".join([*"xyz"[: positions.shape[2]], *(["visibility"] if has_scores else [])])
    note = f"the columns have no names, and are read as {order} of each of MediaPipe's landmarks"
    return Detections("table of bare numbers", MEDIAPIPE, positions, confidence, notes=[note])


def _find_last_title(sheet: Sheet) -> int:
    """Return the number of the last non-empty line before the `header` of `sheet`, or 0."""
    if sheet.workbook_rows:
        return max((line for line, _ in sheet.above), default=0)
    with open_text(sheet.path) as file:
        lines = enumerate(islice(file, sheet.line - 1), start=1)
        return max((n for n, line in lines if line.strip(sheet.separator + '" \n')), default=0)
