"""Read TRC, the marker format of motion capture systems, OpenSim, Pose2Sim and OpenCap."""

from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from harflow.core import HarflowError
from harflow.io.keypoints.columns import WideColumns, parse_column
from harflow.io.keypoints.detections import Detections
from harflow.io.tables.cells import Column, parse_number
from harflow.io.tables.numeric import read_columns
from harflow.io.tables.sheet import Sheet, read_sheet


def read_trc(path: Path) -> Detections:
    """Read the TRC file `path`. A marker named `Ana:LASI`, as by Vicon, belongs to `Ana`."""
    sheet = read_sheet(path, _is_header, "Frame#, Time and the markers' names, as TRC has")
    header, titles = ["Frame#", "Time"], [("", "", "")] * 2
    for marker in filter(None, sheet.header[2:]):
        individual, _, joint = marker.rpartition(":")
        titles += [(individual, "" if joint.startswith("*") else joint, axis) for axis in "xyz"]
        header += [f"{marker} {axis}" for axis in "xyz"]
    axes = [line for line, cells in islice(sheet.iter_rows(), 1) if "X1" in map(str.upper, cells)]
    sheet = replace(sheet, header=header, line=max([sheet.line, *axes]))
    columns = WideColumns(titles)
    values, (frame_cells, time_cells) = read_columns(sheet, columns.indices, [0, 1], ragged=True)
    if (frame_count := _parse_metadata(sheet, "NumFrames")) > len(values) + 1:
        raise HarflowError(
            f"{len(values)} frames, where its header says {frame_count:.0f}; "
            "the file is truncated, or NumFrames is wrong"
        )
    frames = parse_column(sheet, frame_cells, Column(0, "Frame#"))
    times = parse_column(sheet, time_cells, Column(1, "Time"))
    detections = columns.build_detections("TRC", values, frames)
    if len(times) and (fps := _parse_metadata(sheet, "DataRate")) > 0:
        exact_times = times[0] + (frames - frames[0]) / fps
        if np.abs(exact_times - times).max() < 1 / fps:  # The file's times are rounded.
            times = exact_times
        detections.fps = fps
    return replace(detections, times=np.repeat(times, len(columns.individuals)))


def _is_header(cells: list[str]) -> bool:
    return [cell.casefold().rstrip("#") for cell in cells[:2]] == ["frame", "time"]


def _parse_metadata(sheet: Sheet, name: str) -> float:
    """Return the number below the cell `name` in the rows before the header, or NaN."""
    for (_, titles), (_, values) in pairwise(sheet.above):
        for title, value in zip(titles, values, strict=False):
            if title.casefold() == name.casefold():
                return parse_number(value)
    return np.nan
