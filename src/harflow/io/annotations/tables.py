"""Variants of `Sheet` for annotation files, whose labels are arbitrary text."""

import re
from collections.abc import Iterable, Iterator

from harflow.io.tables.sheet import Row, Sheet, strip_cells

_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')


def is_total_title(cell: str) -> bool:
    """Return whether `cell` is a word that spreadsheets put before a row of totals."""
    return cell.casefold().rstrip(":") in ("total", "totals", "sum")


class LabelSheet(Sheet):
    """Keeps the rows that start with `total` or `sum`, which may be labels."""

    def is_data(self, row: Row) -> bool:
        line, cells = row
        return line > self.line if cells and is_total_title(cells[0]) else super().is_data(row)


class VerbatimSheet(LabelSheet):
    """Tab-delimited text of a tool that never quotes, so that a label may start with a quote."""

    def split_rows(self, lines: Iterable[str], first_line: int = 1) -> Iterator[Row]:
        if self.separator != "\t":
            yield from super().split_rows(lines, first_line)
            return
        for number, line in enumerate(lines, start=first_line):
            cells = strip_cells(line.rstrip("\r\n").split("\t"))
            if '"' in line:
                is_quoted_row = cells[0].startswith('"')
                cells = [_remove_quotes(cell, is_quoted_row) for cell in cells]
            yield number, cells


def _remove_quotes(cell: str, is_quoted_row: bool) -> str:
    """Unquote `cell` if a spreadsheet or a script added the quotes when it saved the file."""
    match = _QUOTED_CELL.fullmatch(cell)
    if match and (is_quoted_row or re.search('[",;]', match[1])):
        return match[1].replace('""', '"').strip()
    return cell


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that CSV output puts before text such as `=1+1`."""
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell
