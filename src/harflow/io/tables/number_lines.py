"""Read text files whose lines hold only numbers, and differ in length."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harflow.core import HarflowError
from harflow.io.tables.cells import parse_number
from harflow.utils.filesystem import check_file_size, open_text

_PUNCTUATION = re.compile('[,;"]')


def iter_number_lines(path: Path, max_bytes: int) -> Iterator[tuple[int, list[float], str]]:
    """Yield each non-blank line of `path`: its one-based number, its values and its first cell.

    That cell is verbatim, since a float cannot hold an identifier of 17 digits.
    Values are separated by spaces, tabs or semicolons, or by commas in a line without those.

    Raises
    ------
    HarflowError
        If `path` exceeds `max_bytes`, or a value is not a number.
    """
    check_file_size(path, max_bytes)
    with open_text(path) as file:
        for number, line in enumerate(file, start=1):
            cells = _split_cells(line) if _PUNCTUATION.search(line) else line.split()
            try:
                values = _parse_cells(cells)
            except HarflowError as error:
                raise HarflowError(f"{path}, line {number}: {error}") from None
            if values:
                yield number, values, cells[0]


def _split_cells(line: str) -> list[str]:
    line = line.replace('"', "").strip().rstrip(",;\t ")
    has_commas = "," in line and not re.search(r";|[^,\s]\s+[^,\s]", line)
    return re.split(r"\s*,\s*" if has_commas else r"\s*;\s*|\s+", line) if line else []


def _parse_cells(cells: list[str]) -> list[float]:
    with suppress(ValueError):
        values = list(map(float, cells))
        if math.isfinite(sum(values)):
            return values
    return list(map(parse_number, cells))
