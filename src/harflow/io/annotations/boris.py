"""BORIS project files, and the tabular and aggregated exports of versions 7 to 10."""

import gzip
import math
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from harflow.core import HarflowError, raise_problems
from harflow.io.annotations.events import Annotations, Event, MediaFile
from harflow.io.documents import parse_json
from harflow.io.tables.cells import (
    NA_VALUES,
    Column,
    find_columns,
    normalize_text,
    parse_number,
    parse_seconds,
)
from harflow.io.tables.sheet import RowErrors, Sheet
from harflow.utils.filesystem import MAX_TEXT, read_text

NAMES = {
    "observation": "observation",
    "subject": "subject",
    "behavior": "behavior behaviour",
    "category": "behavioralcategory",
    "status": "status behaviortype",
    "time": "time",
    "start": "start",
    "stop": "stop",
    "offset": "timeoffset",
    "source": "source mediafilepath mediafile",
    "durations": "mediaduration",
    "image": "image imagestart",
    "image_stop": "imagestop",
    "image_path": "imagefilepath imagefilepathstart",
}
"""The accepted column names of each role, in order of precedence."""
MIN_UNIX_TIME = 1e8
"""Seconds. A larger time is a date."""
USE_PROJECT = "list the BORIS project file"
MODIFIER_NOTE = "modifiers are not part of the labels"


class _Transition(NamedTuple):
    """The start or the stop of a state event."""

    event: Event
    modifiers: str
    status: str = ""
    """START or STOP; empty in a project file, where the two alternate."""


def is_header(cells: list[str]) -> bool:
    """Return whether `cells` are the header of a tabular or an aggregated export."""
    roles = set(_find_export_columns(cells))
    is_aggregated = {"observation", "start", "stop"} <= roles and bool(roles & {"status", "source"})
    return "behavior" in roles and (is_aggregated or {"status", "time"} <= roles - {"start"})


def _find_export_columns(header: list[str]) -> dict[str, Column]:
    """Find the roles of `NAMES`, ignoring independent variables, which may have any title.

    The variables follow the observation's columns, and the event's columns start with `Subject`.
    """
    titles = [title.casefold() for title in header]
    first = max((i for i, title in enumerate(titles) if title == "subject"), default=0)
    columns = find_columns(header, NAMES)
    event_columns = find_columns([""] * first + header[first:], NAMES)
    if {"behavior", "status"} <= set(event_columns) and {"time", "stop"} & set(event_columns):
        observation_roles = ("observation", "offset", "source", "durations")
        columns = event_columns | {r: columns[r] for r in observation_roles if r in columns}
    if "observation id" in titles:
        columns["observation"] = Column(titles.index("observation id"), "Observation id")
    return columns


def read_table(sheet: Sheet) -> Annotations:
    """Read the tabular or aggregated export in `sheet`."""
    columns = _find_export_columns(sheet.header)
    modifier_indices = [i for i, t in enumerate(sheet.header) if t.lower().startswith("modifier")]
    preamble = {cells[0].casefold(): cells[1] for _, cells in sheet.above[::-1] if len(cells) > 1}
    is_aggregated = "start" in columns and "stop" in columns
    result = Annotations(f"BORIS {'aggregated' if is_aggregated else 'tabular'} export", [])
    records, errors = [], RowErrors(sheet.path)
    for line, cells in sheet.iter_rows():
        row = dict.fromkeys(NAMES, "")
        row |= {role: normalize_text(column.get_cell(cells)) for role, column in columns.items()}
        row["observation"] = row["observation"] or preamble.get("observation id", "")
        row["offset"] = row["offset"] or preamble.get("time offset (s)", "")
        modifiers = "|".join(cells[i] for i in modifier_indices if i < len(cells)).strip("|")
        try:
            event, status = _parse_row(row, columns, is_aggregated)
            records.append((_Transition(event, modifiers, status), row))
        except HarflowError as error:
            errors.add(line, str(error))
        if modifiers:
            result.notes = [MODIFIER_NOTE]
    raise_problems(errors.format_messages())
    restarted = _find_restarted_observations(records)
    transitions = []
    for transition, row in records:
        event, name = transition.event, transition.event.observation
        if name in restarted:
            name = f"{name}: {row['source']}" if name else row["source"]
            event = replace(event, observation=name)
        if _is_image_row(row):
            result.image_observations.add(name)
        elif event.start > MIN_UNIX_TIME and not parse_seconds(row["offset"]) > MIN_UNIX_TIME:
            result.faults[name] = f"its times include the media's creation date; {USE_PROJECT}"
        _add_media(result.media.setdefault(name, []), row, event.start)
        if transition.status:
            transitions.append(transition._replace(event=event))
        else:
            result.events.append(event)
    listed = [c[1] for _, c in sheet.above if len(c) > 1 and c[0].casefold().startswith("player #")]
    if len(listed) > 1 and len(result.media) == 1:  # Version 7 lists the files above the header.
        (media,) = result.media.values()
        if media[0].name in listed[1:]:
            media[0] = replace(media[0], start=math.nan)
        names = {file.name for file in media}
        media += [MediaFile(name, math.nan) for name in listed[1:] if name not in names]
    return _add_state_events(result, transitions)


def _is_image_row(row: dict[str, str]) -> bool:
    """Return whether `row` codes a directory of images. For video, `Image index` has no path."""
    return row["image"].isdecimal() and row["image_path"].casefold() not in NA_VALUES


def _parse_row(
    row: dict[str, str], columns: dict[str, Column], is_aggregated: bool
) -> tuple[Event, str]:
    """Return the event of an export's `row`, and START or STOP if it is half of a state."""
    status = row["status"].upper()
    has_stop = is_aggregated and status != "POINT"
    if _is_image_row(row):
        start = parse_number(row["image"]) - 1
        stop = parse_number(row["image_stop"]) - 1 if has_stop else start
    else:
        role = "start" if is_aggregated else "time"
        if (unit := columns[role].unit) == "frames":
            raise HarflowError(f"{columns[role].title!r} must be in seconds")
        start = parse_seconds(row[role], unit)
        stop = parse_seconds(row["stop"], unit) if has_stop else start
    if not row["behavior"] or not start <= stop:
        raise HarflowError("an event needs a behavior, and a time or a start and a stop")
    if not is_aggregated and status not in ("START", "STOP", "POINT"):
        raise HarflowError(f"the status {row['status']!r} is not START, STOP or POINT")
    subject = "" if row["subject"].casefold() == "no focal subject" else row["subject"]
    event = Event(start, stop, row["behavior"], subject, row["category"], row["observation"])
    return event, "" if is_aggregated or status == "POINT" else status


def _find_restarted_observations(records: list[tuple[_Transition, dict[str, str]]]) -> set[str]:
    """Return the observations whose media files' times overlap, so each has its own clock."""
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for transition, row in records:
        times[row["observation"], row["source"]].append(transition.event.start)
    extents = sorted((name, min(values), max(values)) for (name, _), values in times.items())
    return {a[0] for a, b in pairwise(extents) if a[0] == b[0] and b[1] < a[2]}


def _add_media(media: list[MediaFile], row: dict[str, str], time: float) -> None:
    """Append the new media files that `row`, an event at `time`, names to `media`.

    Version 8 lists all files in each row, as `player #1:a;b|player #2:c`. Version 7 names only
    the event's file. Neither exports the offsets between players.
    """
    lists_players = row["source"].casefold().startswith("player #")
    if media and lists_players:
        return
    offset = parse_seconds(row["offset"])
    offset = 0.0 if math.isnan(offset) or _is_image_row(row) else offset
    if not lists_players:
        if row["source"] not in (file.name for file in media):
            media.append(MediaFile(row["source"], math.nan if media else offset))
        if row["source"] != media[0].name:
            media[0] = replace(media[0], end=min(media[0].end, time))
        return
    player_durations = row["durations"].split("|")
    for index, player in enumerate(row["source"].split("|")):
        names = re.sub(r"(?i)^player #[0-9]+: ?", "", player).split(";")
        cells = player_durations[index].split(";") if index < len(player_durations) else []
        durations = dict(zip(names, map(parse_number, cells), strict=False))
        media += _join_media(names, durations, math.nan if index else offset)


def _join_media(names: list[str], lengths: dict[str, float], start: float) -> Iterator[MediaFile]:
    """Lay out the files of one player consecutively. `lengths` and `start` are in seconds."""
    for count, name in enumerate(names, start=1):
        end = start + float(lengths.get(name, math.nan))
        yield MediaFile(name, start, math.inf if count == len(names) or math.isnan(end) else end)
        start = end


def read_project(path: Path) -> Annotations:
    """Read the `.boris` or `.boris.gz` project file at `path`."""
    try:
        if path.suffix.lower() != ".gz":
            return _parse_project(parse_json(read_text(path)))
        with gzip.open(path) as file:
            content = file.read(MAX_TEXT + 1)
        if len(content) > MAX_TEXT:
            raise HarflowError(f"the decompressed file exceeds {MAX_TEXT >> 20} MB")
        return _parse_project(parse_json(content))
    except HarflowError:
        raise
    except LookupError, TypeError, ValueError, AttributeError, OverflowError, EOFError, zlib.error:
        raise HarflowError("not a BORIS project with an ethogram and observations") from None


def _parse_project(project: Any) -> Annotations:
    ethogram = {normalize_text(item["code"]): item for item in project["behaviors_conf"].values()}
    result, transitions = Annotations("BORIS project", [], requires_match=True), []
    for name, observation in project["observations"].items():
        result.media[name] = _list_media(observation)
        has_images = observation.get("type") == "IMAGES"
        if has_images:
            result.image_observations.add(name)
        for timestamp, subject, code, modifiers, *details in observation["events"]:
            behavior = ethogram.get(normalize_text(code), {})
            # After the comment comes the image's number, which counts from 1.
            time = (
                parse_number(str(details[1])) - 1 if has_images else parse_seconds(str(timestamp))
            )
            category = normalize_text(behavior.get("category") or "")
            event = Event(time, time, normalize_text(code), normalize_text(subject), category, name)
            if math.isnan(time):
                result.faults[name] = f"the observation {name!r} has events without a time"
            elif not behavior:
                result.faults[name] = f"{code!r} is coded in {name!r}, and is not in the ethogram"
            elif "state" in behavior["type"].casefold():
                transitions.append(_Transition(event, str(modifiers)))
            else:
                result.events.append(event)
            if modifiers:
                result.notes = [MODIFIER_NOTE]
    return _add_state_events(result, transitions)


def _list_media(observation: Any) -> list[MediaFile]:
    """List the media files, each starting at the time that BORIS adds to the events coded in it."""
    if observation.get("type") == "IMAGES":
        return _list_image_directories(observation)
    offset = float(observation.get("time offset") or 0)
    info = observation.get("media_info") or {}
    lengths = info.get("length") or {}
    limits = [float(time) for time in observation.get("observation time interval") or (0, 0)]
    uses_dates = observation.get("media_creation_date_as_offset")
    media: list[MediaFile] = []
    for player, names in sorted((observation.get("file") or {}).items()):
        is_first = not media
        delay = 0.0 if is_first else float((info.get("offset") or {}).get(player) or 0)
        for file in _join_media(list(names), lengths, delay):
            # The limits are on the clock of the first player, without the time offset.
            annotated = _shift_limits(limits, file.start)
            start, end = offset + file.start, offset + file.end
            if uses_dates:
                start = (
                    offset + float(info["media_creation_time"][file.name]) if is_first else math.nan
                )
                end = start + float(lengths.get(file.name, math.inf))
            media.append(MediaFile(normalize_text(file.name), start, end, annotated))
    return media or [MediaFile("", offset, annotated=_shift_limits(limits, 0))]


def _shift_limits(limits: list[float], origin: float) -> tuple[float, float] | None:
    """Return an observation's time interval relative to `origin`. An end of 0 is no limit."""
    start, end = limits
    return (start - origin, (end or math.inf) - origin) if start or end else None


def _list_image_directories(observation: Any) -> list[MediaFile]:
    """List the directories. Image numbers run on, so only the first's start is known."""
    names = [normalize_text(name) for name in observation.get("directories_list") or [""]]
    return [MediaFile(name, math.nan if index else 0.0) for index, name in enumerate(names)]


def _add_state_events(result: Annotations, transitions: list[_Transition]) -> Annotations:
    """Pair the starts and stops of equal subject, behavior and modifiers, and add the events."""
    starts_and_stops: dict[Any, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for event, modifiers, status in sorted(transitions, key=lambda item: item.event.start):
        starts, stops = starts_and_stops[replace(event, start=0, end=0), modifiers]
        is_start = status == "START" if status else len(starts) == len(stops)
        (starts if is_start else stops).append(event.start)
    for (event, _), (starts, stops) in starts_and_stops.items():
        if error := _find_pairing_error(starts, stops):
            location = f" in {event.observation!r}" if event.observation else ""
            message = f"{event.label!r}{location} {error}; fix it in BORIS"
            result.faults.setdefault(event.observation, message)
        else:
            for start, stop in zip(starts, stops, strict=True):
                result.events.append(replace(event, start=start, end=stop))
    if len(result.media) == 1:
        raise_problems(list(result.faults.values()))
    return result


def _find_pairing_error(starts: list[float], stops: list[float]) -> str:
    """Describe the first time at which `starts` and `stops` do not alternate; empty if they do."""
    for start, stop, next_start in zip_longest(starts, stops, starts[1:], fillvalue=math.inf):
        if stop < start:
            return f"has a STOP at {stop:g} s and no START"
        if stop > next_start or stop == math.inf:
            return f"has a START at {start:g} s and no STOP"
    return ""
