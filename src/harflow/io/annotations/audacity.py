"""Read Audacity's exported labels: start and end in seconds, and the text, without a header."""

import re
from dataclasses import replace

from harflow.core import HarflowError, raise_problems
from harflow.io.annotations.events import Annotations, Event
from harflow.io.annotations.tables import VerbatimSheet
from harflow.io.tables.cells import is_number, normalize_text, parse_seconds
from harflow.io.tables.sheet import RowErrors, Sheet

_EXPORTED_TIME = re.compile(r"[0-9]+[.,][0-9]{6}")
_FREQUENCY_MARK = "\\"
"""Starts the extra row that holds the frequency range of a spectral selection."""


def is_data_row(cells: list[str]) -> bool:
    """Return whether `cells` are a row as Audacity writes it, with any label or none."""
    return len(cells) in (2, 3) and all(map(_EXPORTED_TIME.fullmatch, cells[:2]))


def read_labels(sheet: Sheet) -> Annotations | None:
    """Read `sheet`, whose `header` is the first data row; return None for another format."""
    first = sheet.header
    if len(first) < 2 or not all(map(is_number, first[:2])) or any(first[3:]):
        return None
    sheet = replace(VerbatimSheet(**vars(sheet)), line=sheet.line - 1, header=[])
    rows = [row for row in sheet.iter_rows() if row[1][0] != _FREQUENCY_MARK]
    if all(cell.isdecimal() for _, cells in rows for cell in cells[:2]):
        return None  # Integers may come from any tool, in any unit.
    events, errors = [], RowErrors(sheet.path)
    for line, cells in rows:
        start_cell, end_cell, label, *rest = [*cells, "", ""]
        try:
            start, end = parse_seconds(start_cell), parse_seconds(end_cell)
            if not 0 <= start <= end or any(rest):
                raise HarflowError("expected a start, an end and a label, with 0 <= start <= end")
            events.append(Event(start, end, normalize_text(label)))
        except HarflowError as error:
            errors.add(line, str(error))
    raise_problems(errors.format_messages())
    return Annotations("Audacity labels", events)
