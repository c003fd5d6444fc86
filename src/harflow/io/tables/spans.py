"""Read the start and end columns of a table of clips or of annotations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from harflow.core import HarflowError
from harflow.io.tables import cells as parsing
from harflow.io.tables.cells import Column
from harflow.io.tables.sheet import Row

SPAN_NAMES = {
    "start": "start starttime timestart tstart onset onsettime begin begintime beginning from",
    "end": "end endtime timeend tend stop stoptime timestop tstop offset offsettime finish "
    "finishtime to until",
    "duration": "duration dur length",
}


@dataclass(frozen=True)
class Span:
    """An optional start and an optional exclusive end, in seconds or, if `in_frames`, in frames."""

    start: float | None = None
    end: float | None = None
    in_frames: bool = False

    def __bool__(self) -> bool:
        return self.start is not None or self.end is not None

    def to_seconds(self, fps: float | None) -> tuple[float | None, float | None]:
        """Return the start and the end in seconds. `fps` is required for a span in frames."""
        if not self.in_frames or not self:
            return self.start, self.end
        if fps is None:
            raise HarflowError("start and end count frames, so they need an `fps` column")
        start, end = (None if at is None else round(at / fps, 6) for at in (self.start, self.end))
        return start, end


@dataclass(frozen=True)
class SpanColumns:
    """The columns that define each row's `Span`, and how their cells are interpreted."""

    start: Column | None
    end: Column | None
    duration: Column | None
    thousands_mark: str = ""
    is_end_inclusive: bool = False
    """Whether an end in frames is the span's last frame, and not the one after it."""

    @classmethod
    def from_columns(cls, columns: dict[str, Column], rows: Sequence[Row]) -> Self:
        """Select the roles of `SPAN_NAMES` from `columns`, and infer the notation from `rows`."""
        start, end, duration = (columns.get(role) for role in SPAN_NAMES)
        used = [column for column in (start, end or duration) if column]
        if len({column.unit == "frames" for column in used}) > 1:
            raise HarflowError(f"only one of {used[0].title} and {used[1].title} counts frames")
        mark = parsing.detect_thousands_mark(c.get_cell(cells) for _, cells in rows for c in used)
        if not (start and end and end.unit == "frames"):
            return cls(start, end, duration, mark)
        # Ends are exclusive if a span ends on the frame at which another starts.
        spans = [(start.get_cell(cells), end.get_cell(cells)) for _, cells in rows]
        starts = {first for first, last in spans if first and first != last}
        is_exclusive = any(last in starts for first, last in spans if first != last)
        return cls(start, end, duration, mark, not is_exclusive)

    def parse_span(self, cells: Sequence[str]) -> Span:
        """Parse the span of the row `cells`; raise `HarflowError` if it is invalid."""
        start, end = self._parse_cell(self.start, cells), self._parse_cell(self.end, cells)
        if end is not None and self.is_end_inclusive:
            end += 1
        if end is None and start is not None:
            duration = self._parse_cell(self.duration, cells)
            end = None if duration is None else round(start + duration, 9)
        if (start or 0) < 0 or (end is not None and end < (start or 0)):
            raise HarflowError("start and end must be times with 0 <= start < end")
        first = self.start or self.end
        return Span(start, end, first is not None and first.unit == "frames")

    def _parse_cell(self, column: Column | None, cells: Sequence[str]) -> float | None:
        if column is None:
            return None
        cell = parsing.remove_thousands_mark(column.get_cell(cells), self.thousands_mark)
        if column.unit == "frames":
            value = parsing.parse_number(cell)
        else:
            value = parsing.parse_seconds(cell, column.unit)
        return None if math.isnan(value) else value


def find_unused_numeric_columns(
    header: Sequence[str], columns: dict[str, Column], rows: Sequence[Row]
) -> list[str]:
    """Return the titles in `header`, outside `columns`, whose cells in `rows` are mostly numbers.

    Such a column may be a start or an end under an unrecognized name.
    """
    titles = []
    for column in parsing.list_unused_columns(header, columns):
        cells = column.list_filled_cells(rows)
        if sum(map(parsing.is_number, cells)) > len(cells) / 2:
            titles.append(column.title)
    return titles
