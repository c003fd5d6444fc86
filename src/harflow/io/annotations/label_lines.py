"""Read a text file with one label a line and one line a frame, as MS-TCN's data has."""

import re
from collections import Counter
from itertools import islice, pairwise
from pathlib import Path

from harflow.core import HarflowError
from harflow.io.annotations.events import Annotations, MediaFile
from harflow.io.annotations.frame_labels import (
    MAX_ROWS,
    MIN_ROWS,
    check_row_count,
    join_runs,
    parse_flag,
)
from harflow.io.annotations.plain import LABEL_NAMES
from harflow.io.tables.cells import is_number
from harflow.io.tables.sheet import MAX_HEADER_LINE, split_line
from harflow.utils.filesystem import open_text

MAX_PADDING = 3
"""Up to this many empty lines at an end of a file without other empty lines are not frames."""
_COMMENT_MARKS = ("# ", "```", "sep=")


def is_line_file(path: Path) -> bool:
    """Return whether most leading lines of the text file `path` hold one cell, and repeat."""
    with open_text(path) as file:
        lines = list(islice(iter(lambda: file.readline(2**20), ""), MAX_HEADER_LINE))
    labels = [_parse_line(line) for line in lines]
    repeat_count = sum(a == b and a is not None for a, b in pairwise(labels))
    is_single_column = labels.count(None) <= len(labels) / 4
    return len(labels) >= MIN_ROWS and is_single_column and repeat_count >= len(labels) / 4


def _parse_line(line: str) -> str | None:
    """Return the only cell of `line`, or None if it has several."""
    line = line.strip().strip("\0\ufeff\u200b").rstrip(",;\t| ")
    if line.startswith('"') and len(cells := split_line(line, ",")) == 1:
        return cells[0]
    words = line.split()
    is_row = re.search(r"[,;\t|]", line) or (len(words) > 1 and all(map(is_number, words)))
    return None if is_row else line


def read_lines(path: Path) -> Annotations:
    """Read the labels of the file at `path`. An empty line is a frame of background."""
    with open_text(path) as file:
        lines = list(islice(file, MAX_ROWS + 1))
    check_row_count(len(lines))
    parsed = {line: _parse_line(line) for line in set(lines)}
    rows = [(n, parsed[s]) for n, s in enumerate(lines, 1) if not s.startswith(_COMMENT_MARKS)]
    title, rows = _remove_titles(rows)
    for number, label in rows:
        if label is None:
            text = lines[number - 1].strip()[:40]
            raise HarflowError(f"row {number}: expected one label a line, not {text!r}")
    labels = [label or "" for _, label in rows]
    if title and title.casefold() not in LABEL_NAMES.split():
        flags = [parse_flag(label) for label in labels]
        if not set(flags) <= {0, 1}:
            raise HarflowError(f"the column {title!r} must hold only 0 and 1")
        labels = [title if flag else "" for flag in flags]
    result = Annotations("one label a line", join_runs(labels, ""), in_frames=True)
    result.media = {"": [MediaFile("", annotated=(0, len(labels)))]}
    result.frame_count, result.row_duration = len(labels), 1
    return result


def _remove_titles(rows: list[tuple[int, str | None]]) -> tuple[str, list[tuple[int, str | None]]]:
    """Return the column's title, if any, and the (line number, label) of each frame.

    A first or last line that occurs once may be a title or a label. It is an error unless it names
    the column, or is set off by an empty line in a file whose frames are never empty.
    """
    labels = [label for _, label in rows]
    counts = Counter(labels)
    repeated = [index for index, label in enumerate(labels) if label and counts[label] > 1]
    if not repeated:
        raise HarflowError("found no header row, and not one label a line: no label repeats")
    first, stop = repeated[0], repeated[-1] + 1
    head = [index for index in range(first) if labels[index] != ""]
    tail = [index for index in range(stop, len(labels)) if labels[index] != ""]
    has_empty_frames = "" in labels[first:stop]
    is_binary = all(parse_flag(label or "") is not None for label in set(labels[first:stop]))
    title, start = "", 0
    for index in head:
        label = labels[index] or ""
        if label.casefold() in LABEL_NAMES.split() or (is_binary and parse_flag(label) is None):
            title, start = label, index + 1
    if title:
        first = min([first, *(index for index in head if index >= start)])
        stop, head, tail = max([stop - 1, *tail]) + 1, [], []
    for index in (*head[-1:], *tail[:1]):
        distance = first - index if index < first else index - stop + 1
        if has_empty_frames or not 1 < distance <= MAX_PADDING + 1:
            raise HarflowError(
                f"row {rows[index][0]} occurs once, at an end of the file; delete it if it is a "
                "title, or add the line `label` above the first frame if it is a frame's label"
            )
    if not head and (has_empty_frames or first - start > MAX_PADDING):
        first = start
    if not tail and (has_empty_frames or len(rows) - stop > MAX_PADDING):
        stop = len(rows)
    return title, rows[first:stop]
