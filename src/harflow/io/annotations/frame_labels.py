"""Read labels that are given for each frame or time step, and join their runs into events.

A table has a 0/1 column for each label (DeepEthogram, SimBA, A-SOiD, BORIS's binary table), or a
column of text for each tier (Solomon Coder).
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from harflow.core import HarflowError
from harflow.io.annotations.events import Annotations, Event, MediaFile
from harflow.io.annotations.plain import KEY_NAMES, LABEL_NAMES
from harflow.io.annotations.tables import unescape_formula
from harflow.io.tables.cells import (
    NA_VALUES,
    Column,
    find_columns,
    is_number,
    normalize_text,
    parse_number,
    parse_seconds,
    split_name_and_unit,
)
from harflow.io.tables.sheet import Sheet, find_sheet

MAX_ROWS = 2_000_000
MAX_LABEL_COLUMNS = 200
MIN_ROWS = 3
"""Fewer rows show neither a constant step nor a run."""
STEP_RATIO_LIMITS = (0.4, 1.75)
"""The limits of a time step divided by the median. They allow rounding, and no missing row."""
BACKGROUND_LABELS = frozenset(("background", "sil", "(none)", *NA_VALUES))
"""The names, in lower case, of the absence of an action."""
_CLOCK_NAMES = {"time": "time timestamp t", "frame": "frame"}
_INDEX_TITLE = re.compile(r"|#|index|idx|row|unnamed: ?0", re.I)
_IGNORED_NAMES = ["comment", "comments", "note", "notes", "fps", "framerate"]
_UNLABELLED = -1
"""DeepEthogram's value in the frames that nobody has labelled."""
_FLAGS = {"0": 0, "1": 1, "-1": _UNLABELLED, "false": 0, "true": 1, "no": 0, "yes": 1, "": 0}


def find_table(path: Path) -> Sheet | None:
    """Return the table at `path` that starts with times or frame numbers, or has 0/1 columns."""
    if sheet := find_sheet(path, _is_header):
        return sheet
    sheet = find_sheet(path, lambda cells: all(parse_flag(cell) is not None for cell in cells))
    if sheet is None or not sheet.above:
        return None
    line, header = sheet.above[-1]
    if len(header) != len(sheet.header) or any(map(is_number, header)):
        return None
    return replace(sheet, above=sheet.above[:-1], header=header, line=line)


def _is_header(cells: list[str]) -> bool:
    titles = "\0".join(cells).rstrip("\0").split("\0")
    if len(titles) < 2 or not all(titles[1:]) or any(map(is_number, titles)):
        return False
    if _INDEX_TITLE.fullmatch(titles[0]):
        return not all(parse_flag(title) is not None for title in titles[1:])
    return bool(find_columns(titles, _CLOCK_NAMES)) or _has_keypoints(titles)


def _has_keypoints(header: Sequence[str]) -> bool:
    return sum(title.casefold().endswith(("_x", "_y")) for title in header) >= 4


def parse_flag(cell: str) -> int | None:
    """Return 0, 1 or `_UNLABELLED`; None if `cell` holds anything else."""
    if cell in _FLAGS:
        return _FLAGS[cell]
    return _FLAGS.get(re.sub(r"(?<=[01])[.,]0+$", "", cell).casefold())


def read_table(sheet: Sheet) -> Annotations:
    """Read the labels in `sheet`, which `find_table` returned."""
    clocks = find_columns(sheet.header, _CLOCK_NAMES)
    index_columns = [Column(0, sheet.header[0])] if _INDEX_TITLE.fullmatch(sheet.header[0]) else []
    clock_columns = [*clocks.values(), *index_columns]
    columns = _list_label_columns(sheet.header, {column.index for column in clock_columns})
    lines, cells = _read_columns(sheet, [*clock_columns[:1], *columns])
    if _has_keypoints(sheet.header):
        columns = _select_simba_targets(columns, cells)
    elif any(_is_flag_column(column, cells[column]) for column in columns):
        columns = [c for c in columns if not _is_remark_column(c, cells[c])]
    runs, labelled_mask = [], np.ones(len(lines), bool)
    for column in columns:
        runs += _read_runs(column, cells[column], lines, labelled_mask)
    first, stop = _find_labelled_rows(labelled_mask, lines)
    result = Annotations("labels for each frame", [], in_frames=True)
    edges = np.arange(len(lines) + 1.0)
    if clock_columns:
        clock = clock_columns[0]
        result.in_frames = "time" not in clocks or clock.unit == "frames"
        edges = _parse_edges(clock, cells[clock], lines, result.in_frames)
    if result.in_frames and edges[0] <= 1:  # Frames count from 0 or from 1.
        edges -= edges[0]
        result.frame_count = int(edges[-1])
    for run in runs:
        start, end = edges[[int(run.start), int(run.end)]].tolist()
        result.events.append(replace(run, start=start, end=end))
    result.media = {"": [MediaFile("", annotated=(float(edges[first]), float(edges[stop])))]}
    result.row_duration = float(edges[1] - edges[0])
    result.tiers = list(dict.fromkeys(event.tier for event in result.events))
    result.notes = ["label columns: " + ", ".join(repr(column.title) for column in columns)]
    return result


def _list_label_columns(header: list[str], clock_indices: set[int]) -> list[Column]:
    """Return the columns that may hold labels. In SimBA's tables, those are among the last."""
    columns = [Column(i, normalize_text(t)) for i, t in enumerate(header) if i not in clock_indices]
    columns = [c for c in columns if c.title and c.title.casefold() not in _IGNORED_NAMES]
    titles = Counter(column.title.casefold() for column in columns)
    for title, count in titles.items():
        if count > 1:
            raise HarflowError(f"duplicate column {title!r} in the header")
        if f"probability_{title}" in titles:
            raise HarflowError(
                f"{title!r} was predicted by a classifier, so it is not ground truth; once you "
                "have reviewed it, delete the `Probability_` columns to confirm it"
            )
    if _has_keypoints(header):
        return columns[-MAX_LABEL_COLUMNS:]
    if not 0 < len(columns) <= MAX_LABEL_COLUMNS:
        raise HarflowError(f"expected 1 to {MAX_LABEL_COLUMNS} label columns, not {len(columns)}")
    return columns


def _read_columns(sheet: Sheet, columns: list[Column]) -> tuple[list[int], dict[Column, list[str]]]:
    """Return the line numbers of the data rows, and the cells of each of `columns`."""
    lines: list[int] = []
    cells: dict[Column, list[str]] = {column: [] for column in columns}
    width = len(sheet.header)
    for line, row in sheet.iter_rows():
        if any(row[width:]):
            raise HarflowError(f"row {line} has more cells than the header has columns")
        lines.append(line)
        check_row_count(len(lines))
        row += [""] * (width - len(row))
        for column, column_cells in cells.items():
            column_cells.append(row[column.index])
    if len(lines) < MIN_ROWS:
        raise HarflowError(f"labels for each frame need at least {MIN_ROWS} rows, not {len(lines)}")
    return lines, cells


def check_row_count(count: int) -> None:
    """Raise `HarflowError` if `count` exceeds `MAX_ROWS`."""
    if count > MAX_ROWS:
        raise HarflowError(f"the limit for labels of each frame is {MAX_ROWS:,} rows")


def _select_simba_targets(columns: list[Column], cells: dict[Column, list[str]]) -> list[Column]:
    """Return the trailing 0/1 columns, which follow the keypoints and the features."""
    targets: list[Column] = []
    for column in reversed(columns):
        is_feature = re.search(r"^low_prob_detections|_(x|y|p|likelihood)$", column.title, re.I)
        if is_feature or any(parse_flag(cell) is None for cell in set(cells[column])):
            break
        targets.insert(0, column)
    if not targets:
        raise HarflowError("it holds keypoints, and its last columns are not 0/1 labels")
    return targets


def _is_flag_column(column: Column, cells: list[str]) -> bool:
    """Return whether `column` is the 0/1 column of one label."""
    name = split_name_and_unit(column.title)[0]
    if name in KEY_NAMES or name in LABEL_NAMES.split() or not any(cells):
        return False
    return all(parse_flag(cell) is not None for cell in set(cells))


def _is_remark_column(column: Column, cells: list[str]) -> bool:
    """Return whether `column` holds text, under a title that does not say that it has labels."""
    name = split_name_and_unit(column.title)[0]
    if name in KEY_NAMES or name in LABEL_NAMES.split() or not any(cells):
        return False
    return all(parse_flag(cell) is None and not is_number(cell) for cell in set(cells) - {""})


def _read_runs(
    column: Column, cells: list[str], lines: list[int], labelled_mask: np.ndarray
) -> list[Event]:
    """Return the runs of `column` in row indices, and clear unlabelled rows in `labelled_mask`."""
    flags = {cell: parse_flag(cell) for cell in dict.fromkeys(cells)}
    name = split_name_and_unit(column.title)[0]
    is_binary = None not in flags.values()
    if name in KEY_NAMES and not (is_binary and len(flags) > 1):
        if len(flags) > 1:
            values = ", ".join(map(repr, islice(flags, 3)))
            raise HarflowError(f"{column.title!r} has several values ({values}); save a file each")
        return []
    is_class_column = name in LABEL_NAMES.split()
    if is_binary and not is_class_column:
        values_array = np.array([flags[cell] for cell in cells], np.int8)
        labelled_mask &= values_array != _UNLABELLED
        return join_runs([column.title if flags[cell] == 1 else "" for cell in cells], "")
    if not is_class_column and any(map(is_number, flags)):
        cell = next(cell for cell, flag in flags.items() if flag is None)
        raise HarflowError(
            f"row {lines[cells.index(cell)]}: {column.title!r} holds {cell[:40]!r}; expected a 0/1 "
            "column for each label, a column of text, or class numbers in a column named `label`"
        )
    return join_runs(cells, column.title)


def join_runs(labels: Sequence[str], tier: str) -> list[Event]:
    """Return an event, in row indices, for each run of one label that is not background."""
    names = {label: unescape_formula(normalize_text(label)) for label in set(labels)}
    events, start = [], 0
    for label, run in groupby(map(names.__getitem__, labels)):
        end = start + sum(1 for _ in run)
        if label.casefold() not in BACKGROUND_LABELS:
            events.append(Event(start, end, label, tier=tier))
        start = end
    return events


def _find_labelled_rows(labelled_mask: np.ndarray, lines: list[int]) -> tuple[int, int]:
    """Return the start and stop index of the labelled rows, which must be consecutive."""
    indices = np.flatnonzero(labelled_mask)
    if not len(indices):
        raise HarflowError("every row has a -1, which marks a frame that is not labelled")
    if len(gaps := np.flatnonzero(np.diff(indices) > 1)):
        line = lines[indices[gaps[0]] + 1]
        raise HarflowError(f"row {line} is not labelled (-1), between rows that are; label it")
    return int(indices[0]), int(indices[-1]) + 1


def _parse_edges(column: Column, cells: list[str], lines: list[int], in_frames: bool) -> np.ndarray:
    """Return the start of each row, and the end of the last one, from evenly spaced `cells`."""
    values = np.empty(len(cells))
    for index, cell in enumerate(cells):
        try:
            values[index] = parse_number(cell) if in_frames else parse_seconds(cell, column.unit)
            if not 0 <= values[index] < 2**53 or (in_frames and values[index] % 1):
                raise HarflowError(f"{cell[:40]!r} is not a {'frame' if in_frames else 'time'}")
        except HarflowError as error:
            raise HarflowError(f"row {lines[index]}: {error}") from None
    steps = np.diff(values)
    low, high = np.median(steps) * np.array(STEP_RATIO_LIMITS)
    if len(irregular := np.flatnonzero((steps <= max(low, 0)) | (steps > high))):
        index = irregular[0]
        raise HarflowError(
            f"row {lines[index + 1]}: {cells[index + 1]} follows {cells[index]}; labels for each "
            "frame need evenly spaced rows, and intervals need the columns start, end and label"
        )
    return np.append(values, round(values[-1] + steps.mean(), 0 if in_frames else 6))
