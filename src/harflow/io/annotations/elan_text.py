"""Read ELAN's tab-delimited text export.

By default it has no header. A row holds the tier, the participant, then the begin, the end and the
duration, each in all selected time formats, and then the annotation. With the option "separate
column for each tier", a header names the time columns and the tiers.
"""

import re
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from harflow.core import HarflowError, raise_problems
from harflow.io.annotations.elan import CONFIRMATION, PREDICTION_TIER_NAME
from harflow.io.annotations.events import Annotations, Event, fill_labels_from_tiers
from harflow.io.annotations.tables import VerbatimSheet
from harflow.io.tables.cells import Column, is_number, normalize_text, parse_seconds
from harflow.io.tables.sheet import Row, RowErrors, Sheet

FORMAT = "ELAN tab-delimited text"
TIME_TITLE = re.compile(r"(.+) - (hh:mm:ss\.ms|ss\.msec|msec|pal.*|ntsc.*)", re.I)
"""Matches titles such as `Begin Time - ss.msec`, in any of ELAN's languages."""
TIMECODE = re.compile(r"[0-9]+(:[0-9]+){2}[:;][0-9]+")
FILE_ROW = re.compile(r"#(.+\.eaf)", re.I)
"""Precedes the rows of each file in an export of several."""
MEDIA_OFFSET = re.compile(r"#.* -- offset: (-?[0-9]+)", re.I)
MAX_ROUNDING_ERROR = 0.0025
"""Seconds by which two formats of one time may differ."""
INVALID_TIMES = "begin and end must be times with begin <= end"
NO_TIMES = "found neither a header with start, end and label, nor ELAN's begin and end in its rows"


def is_header(cells: list[str]) -> bool:
    """Return whether `cells` are the header of an export with one column per tier."""
    return bool(TIME_TITLE.fullmatch(cells[0]))


def is_data_row(cells: list[str]) -> bool:
    """Return whether `cells` may be a row of a headerless export."""
    time_count = sum(is_number(cell) or bool(TIMECODE.fullmatch(cell)) for cell in cells[:20])
    return 3 <= len(cells) <= 20 and 2 <= time_count < len(cells)


def read_table(sheet: Sheet) -> Annotations:
    """Read the export in `sheet`, which has a header and one column per tier."""
    time_columns: dict[str, Column] = {}
    tiers, file_columns = [], []
    for index, title in enumerate(sheet.header):
        if match := TIME_TITLE.fullmatch(title):
            if match[2].lower() in ("hh:mm:ss.ms", "ss.msec", "msec"):
                unit = "" if "." in match[2] else "ms"
                time_columns.setdefault(match[1], Column(index, match[1], unit))
        elif title.casefold() in ("file", "file path"):
            file_columns.append(Column(index, title))
        elif title:
            tiers.append(Column(index, normalize_text(title)))
    if len(time_columns) < 2:
        raise HarflowError("export it with begin and end times, in seconds or milliseconds")
    begin, second = list(time_columns.values())[:2]
    is_duration = second.title.casefold().startswith(("dur", "dauer", "duur"))
    events, errors = [], RowErrors(sheet.path)
    rows, files = _read_rows(sheet, sheet.line + 1)
    for (line, cells), file in zip(rows, files, strict=True):
        if cells == sheet.header:
            continue
        try:
            start, end = (parse_seconds(c.get_cell(cells), c.unit) for c in (begin, second))
            end = round(start + end, 6) if is_duration else end
            if not start <= end:
                raise HarflowError(INVALID_TIMES)
        except HarflowError as error:
            errors.add(line, str(error))
            continue
        file = file_columns[0].get_cell(cells) if file_columns else file
        labels = ((normalize_text(tier.get_cell(cells)), tier.title) for tier in tiers)
        events.append(
            [Event(start, end, a, "", b, file) for a, b in labels if a or len(tiers) == 1]
        )
    raise_problems(errors.format_messages())
    return _build_annotations(_join_slices([row for row in events if row]))


def _read_rows(sheet: Sheet, first_line: int) -> tuple[list[Row], list[str]]:
    """Return the data rows from `first_line` on, and the ELAN file that each belongs to."""
    rows, files, file = [], [], ""
    for line, cells in replace(
        VerbatimSheet(**vars(sheet)), line=0, header=[], above=[]
    ).iter_rows():
        if not any(cells[1:]) and (match := FILE_ROW.fullmatch(cells[0])):
            file = match[1]
        elif (match := MEDIA_OFFSET.match(cells[0])) and match[1].strip("-0"):
            raise HarflowError(
                f"its media file has an offset of {match[1][:20]} ms, and an export does not say "
                "whether its times include that; list the .eaf file"
            )
        elif line >= first_line and not (cells[0].startswith("#") and not any(cells[1:])):
            rows.append((line, cells))
            files.append(file)
    return rows, files


def _join_slices(rows: list[list[Event]]) -> list[Event]:
    """Join the annotations that a sliced export cuts wherever another tier has a boundary.

    Equal neighbours stay separate if no other tier changes between them, or if rows overlap, which
    those of a sliced export never do.
    """
    spans = sorted((row[0].observation, row[0].start, row[0].end) for row in rows)
    if any(a[0] == b[0] and b[1] < a[2] for a, b in pairwise(spans)):
        return [event for row in rows for event in row]
    events: list[Event] = []
    previous: dict[tuple[str, str, str], int] = {}
    for row in rows:
        keys = [(event.observation, event.tier, event.label) for event in row]
        is_slice, current = set(keys) != set(previous), {}
        for key, event in zip(keys, row, strict=True):
            if is_slice and key in previous and events[previous[key]].end == event.start:
                current[key] = previous[key]
                events[current[key]] = replace(events[current[key]], end=event.end)
            else:
                current[key] = len(events)
                events.append(event)
        previous = current
    return events


def _build_annotations(events: list[Event]) -> Annotations:
    """Mark all events on the tiers that `predict` names, since an export has no checksums."""
    events = [replace(e, confirmed=not PREDICTION_TIER_NAME.fullmatch(e.tier)) for e in events]
    result = Annotations.from_events(FORMAT, fill_labels_from_tiers(events))
    result.unedited = {event.observation for event in events if not event.confirmed}
    result.confirmation = f"{CONFIRMATION}; then list the .eaf file, and not its export"
    return result


def read_headerless_table(sheet: Sheet) -> Annotations:
    """Read the default export in `sheet`, whose `header` is the first data row."""
    rows, files = _read_rows(sheet, sheet.line)
    if not rows:
        raise HarflowError(NO_TIMES)
    first_index, label_index, starts, ends = _find_time_columns(rows)
    events, errors = [], RowErrors(sheet.path)
    spans = zip(starts.tolist(), ends.tolist(), strict=True)
    for (line, cells), (start, end), file in zip(rows, spans, files, strict=True):
        if not start <= end:
            errors.add(line, f"{INVALID_TIMES}, and equal in all time formats")
        tier, individual = (normalize_text(cell) for cell in [*cells[:first_index], "", ""][:2])
        label, *rest = cells[label_index:] or [""]
        file = next((cell for cell in rest if cell.lower().endswith(".eaf")), file)
        events.append(Event(start, round(end, 6), normalize_text(label), individual, tier, file))
    raise_problems(errors.format_messages())
    return _build_annotations(events)


def _find_time_columns(rows: list[Row]) -> tuple[int, int, np.ndarray, np.ndarray]:
    """Return the start and stop index of the time columns, and each row's start and end seconds.

    Participants and annotations may be numeric too, so this selects the widest run of columns in
    which, for a majority of rows, the formats agree and the duration equals end minus begin.
    """
    columns = [_parse_time_column(rows, index, "ms") for index in range(14)]
    second_columns = [_parse_time_column(rows, index, "s") for index in range(5)]
    column_count = max(len(cells) for _, cells in rows)
    layouts = sorted(product((3, 2), (4, 3, 2, 1), (2, 1, 0)), key=lambda n: -n[0] * n[1])
    for field_count, format_count, first in layouts:
        stop = first + field_count * format_count
        field_indices = range(first, stop, format_count)
        times = [_merge_formats(columns[i : i + format_count]) for i in field_indices]
        if format_count == 1 and any(_has_fractions(rows, index) for index in field_indices):
            # One format has one unit; a spreadsheet saves 2.0 s as 2.
            times = [_merge_formats([second_columns[index]]) for index in field_indices]
        begin, second, *duration = times
        if stop >= column_count or not all(_is_majority(np.isfinite(field)) for field in times):
            continue
        if duration and not _is_majority(abs(second - begin - duration[0]) <= MAX_ROUNDING_ERROR):
            continue
        if first == 0 and all(cells[0].isdecimal() for _, cells in rows):
            break  # Integers without a tier column may come from any tool, in any unit.
        is_end = duration or _is_majority(second >= begin)
        return first, stop, begin, second if is_end else begin + second
    raise HarflowError(NO_TIMES)


def _has_fractions(rows: list[Row], index: int) -> bool:
    cells = Column(index, "").list_filled_cells(rows)
    return any(not cell.isdecimal() and is_number(cell) for cell in cells)


def _is_majority(mask: np.ndarray) -> bool:
    return bool(mask.mean() > 0.5)


def _parse_time_column(rows: list[Row], index: int, integer_unit: str) -> np.ndarray | None:
    """Return a column's seconds, NaN for other cells; None for timecodes, which count frames."""
    cells = [Column(index, "").get_cell(cells) for _, cells in rows]
    if all(map(TIMECODE.fullmatch, cells)):
        return None
    times = {cell for cell in cells if is_number(cell)}
    unit = integer_unit if all(cell.isdecimal() for cell in times) else ""
    return np.array([parse_seconds(cell, unit) if cell in times else np.nan for cell in cells])


def _merge_formats(columns: list[np.ndarray | None]) -> np.ndarray:
    """Return each row's time where all `columns` agree, and NaN elsewhere."""
    times = np.array([column for column in columns if column is not None] or [np.full(1, np.nan)])
    return np.where(np.ptp(times, axis=0) <= MAX_ROUNDING_ERROR, times[0], np.nan)
