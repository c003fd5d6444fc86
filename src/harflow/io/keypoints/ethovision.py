"""Read EthoVision XT's raw data export: text, or a workbook with a sheet for each subject."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np

from harflow.core import HarflowError
from harflow.io.keypoints.columns import JointColumns, assign_times
from harflow.io.keypoints.detections import Detections
from harflow.io.tables.cells import find_columns, is_number, reject_duplicate_columns
from harflow.io.tables.numeric import read_columns
from harflow.io.tables.sheet import Sheet

_TIME_NAMES = {"time": "trialtime recordingtime"}
_DISTINCTIVE_TITLE = re.compile(r"x[\s_.]+cent(er|re)\b|x\s+(nose|tail)\b", re.I)
_COORDINATE = re.compile(r"(?P<axis>[xyz])[\s_.]+(?P<point>[^\W\d][\w-]*)(\s*\(\w+\))?", re.I)


def is_header(cells: list[str]) -> bool:
    """Return whether `cells` are EthoVision's column titles, such as `Trial time` and `X nose`."""
    return any(map(_DISTINCTIVE_TITLE.match, cells)) and bool(find_columns(cells, _TIME_NAMES))


def read_sheets(*sheets: Sheet) -> Detections:
    """Read `sheets`, whose headers satisfy `is_header`, as the subjects of one arena and trial."""
    parts = list(map(_read_subject, sheets))
    if len(parts) == 1:
        return parts[0]
    for key in ("Trial name", "Arena name"):
        if len(values := sorted({_get_property(sheet, key) for sheet in sheets})) > 1:
            raise HarflowError(
                f"the worksheets differ in their {key!r} ({', '.join(values)}), so they are "
                "separate recordings; export a file for each"
            )
    names = [_get_property(sheet, "Subject name") for sheet in sheets]
    if not all(names) or len(set(names)) < len(names):
        raise HarflowError(f"each worksheet needs its own 'Subject name'; they have {names}")
    if any(part.joints != parts[0].joints for part in parts):
        raise HarflowError("the worksheets differ in their body points")
    return replace(
        parts[0],
        positions=np.concatenate([part.positions for part in parts]),
        times=np.concatenate([part.times for part in parts if part.times is not None]),
        individuals=np.repeat(names, [len(part.positions) for part in parts]).tolist(),
        has_subject_names=True,
    )


def _read_subject(sheet: Sheet) -> Detections:
    keys = find_columns(sheet.header, _TIME_NAMES)
    reject_duplicate_columns(sheet.header, keys)
    time = replace(keys["time"], unit=keys["time"].unit or "s")
    if time.unit == "frames":
        raise HarflowError(f"column {time.title!r} must hold seconds")
    joints = JointColumns()
    for index, title in enumerate(sheet.header):
        if match := _COORDINATE.fullmatch(title):
            joints.add_column(match["point"].casefold(), match["axis"], index)
    for line, cells in islice(sheet.iter_rows(), 1):
        if not any(map(is_number, cells)):  # The units, which include those of custom variables.
            sheet = replace(sheet, line=line)
    values, (cells,) = read_columns(sheet, joints.indices, [time.index])
    rows = Detections("EthoVision export", [*joints.coordinates], *joints.split_values(values))
    assign_times(rows, sheet, cells, time)
    if rows.times is None:
        raise HarflowError(f"column {time.title!r} must hold at least 2 different times")
    return rows


def _get_property(sheet: Sheet, key: str) -> str:
    """Return the value of `key` in the block above the column titles, or ""."""
    rows = (cells for _, cells in sheet.above if len(cells) > 1)
    return next((cells[1] for cells in rows if cells[0].casefold() == key.casefold()), "")
