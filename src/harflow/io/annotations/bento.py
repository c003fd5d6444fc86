"""Read Bento's `.annot` files, which MARS also writes. Each channel is a tier."""

import math
import re
from dataclasses import replace
from pathlib import Path

from harflow.core import HarflowError
from harflow.io.annotations.events import Annotations, Event, MediaFile
from harflow.io.tables.cells import is_number, normalize_text, parse_number
from harflow.utils.filesystem import open_text, read_text

_SIGNATURE = "bento annotation file"
_MAX_SIGNATURE_OFFSET = 4096
"""The characters at the start of a file that are searched for `_SIGNATURE`."""
_SETTING = re.compile(
    r"annotation (start frame|stop frame|start time|stop time|framerate)\W+", re.I
)
_MOVIE = re.compile(r"\S.*?\.(?:seq|avi|mp4|mov|mkv|mpg|wmv)\b", re.I)


def is_bento_file(path: Path) -> bool:
    """Return whether the text file `path` starts as Bento's files do."""
    with open_text(path) as file:
        return _SIGNATURE in " ".join(file.read(_MAX_SIGNATURE_OFFSET).casefold().split())


def read_annot(path: Path) -> Annotations:
    """Read the bouts of the file at `path`, in seconds."""
    if not is_bento_file(path):
        raise HarflowError("not a file of Bento, which starts with 'Bento annotation file'")
    settings: dict[str, float] = {}
    movies, bouts = [], []
    channel, label, in_frames = None, "", True
    for number, text in enumerate(read_text(path).split("\n"), start=1):
        line = normalize_text(text).replace("\N{NO-BREAK SPACE}", " ").strip('\ufeff\0",; \t')
        if line.endswith("-----"):
            channel, label = line.rstrip("-"), ""
        elif channel is None:
            if (match := _SETTING.match(line)) and line[match.end() :].count(":") < 2:
                settings[match[1].casefold()] = parse_number(line[match.end() :])
            elif line.casefold().startswith("movie file"):
                movies = _MOVIE.findall(line.partition(":")[2])
        elif line.startswith(">"):
            label = line[1:].strip()
        elif line and not line.casefold().startswith(("start", "# ", "```")):
            values = _parse_bout(line)
            if not label or not values:
                expected = "a start, a stop and a duration, under a line such as >attack"
                raise HarflowError(f"{path}, row {number}: expected {expected}, not {line[:40]!r}")
            in_frames &= all(value.is_integer() for value in values)
            bouts.append(Event(values[0], values[1], label, tier=channel))
    fps = settings.get("framerate", math.nan)
    if not fps > 0:
        raise HarflowError("it needs a line such as 'Annotation framerate: 30'")
    events = [_convert_bout(bout, fps, in_frames) for bout in bouts]
    span = _get_annotated_span(settings, fps, events)
    media = [MediaFile(name, annotated=span) for name in movies or [""]]
    return Annotations("Bento", events, {"": media}, list(dict.fromkeys(e.tier for e in events)))


def _parse_bout(line: str) -> list[float]:
    """Return the start, the stop and the optional duration in `line`; nothing if it is invalid."""
    separator = r"[\s;|]+" if re.search(r'[0-9]"?[\s;|]+"?[0-9]', line) else r"\s*,\s*"
    cells = [cell.strip('"') for cell in re.split(separator, line)]
    if len(cells) not in (2, 3) or ":" in line or not all(map(is_number, cells)):
        return []
    values = [parse_number(cell) for cell in cells]
    return values if 0 <= values[0] <= values[1] else []


def _convert_bout(bout: Event, fps: float, in_frames: bool) -> Event:
    """Convert `bout` to seconds. Frames count from 1, and a bout includes its last frame."""
    if in_frames:
        return replace(bout, start=max(bout.start - 1, 0) / fps, end=bout.end / fps)
    return replace(bout, end=bout.end + 1 / fps) if bout.is_point else bout


def _get_annotated_span(
    settings: dict[str, float], fps: float, events: list[Event]
) -> tuple[float, float]:
    """Return the seconds that the header says were annotated, which must contain `events`."""
    start = settings.get("start time", settings.get("start frame", 1) / fps) - 1 / fps
    end = settings.get("stop time", settings.get("stop frame", math.inf) / fps)
    if not start < end:
        raise HarflowError("the annotation's start frame must lie before its stop frame")
    for event in events:
        if event.start < start - 1 / fps or event.end > end + 2 / fps:
            bout = f"{event.label!r} from {event.start:g} to {event.end:g} s"
            raise HarflowError(f"{bout} lies outside the annotated {start:g} to {end:g} s")
    return round(start, 6) if start > 0.5 / fps else 0.0, round(end, 6)
