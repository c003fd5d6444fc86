"""Read the numeric columns of a table, block by block, with `pyarrow.csv`.

pyarrow parses only rectangular text with plain numbers. A block with anything else (comments,
short rows, thousands separators) and the rows of a workbook are rewritten in that form first.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import batched, compress, islice, product

import numpy as np

from harflow.core import HarflowError
from harflow.io.tables import cells as parsing
from harflow.io.tables.sheet import Row, Sheet, split_line, strip_cells
from harflow.utils.filesystem import open_text
from harflow.utils.parallel import show_progress

BLOCK_CHARACTERS = 2**21
"""Block size of a text file."""
BLOCK_ROWS = 2000
"""Block size of a workbook."""
MAX_STACKED_CHARACTERS = 2**16
"""The numbers of a shorter block are passed as one column: pyarrow costs 5 µs per column."""
_NULL_VALUES = [*parsing.NA_VALUES, *map(str.upper, parsing.NA_VALUES), "NaN", "None"]
_PLAIN_CELL = re.compile(r"(?:-?[0-9]{1,99}(?:\.[0-9]*)?(?:[eE][-+]?[0-9]{1,2})?|nan|NaN)?")
_COMMENT_OR_TOTAL = re.compile(r"#|```|(totals?|sum)\b", re.I)
_Block = tuple[np.ndarray, dict[int, list[str]]]
"""The numbers, of shape (rows, numeric columns), and the cells of text columns by index."""


def read_columns(
    sheet: Sheet,
    numeric: Sequence[int],
    textual: Sequence[int] = (),
    ragged: bool = False,
    keep_empty_rows: bool = False,
) -> tuple[np.ndarray, list[list[str]]]:
    """Read selected columns of a table.

    Parameters
    ----------
    sheet
        The table.
    numeric, textual
        The indices of the columns to read as numbers and as text; disjoint.
    ragged
        Whether a row may omit its trailing empty cells.
    keep_empty_rows
        Whether to keep rows without any number or text in the selected columns. Blank lines,
        which have fewer cells than the header, are never kept.

    Returns
    -------
    values : ndarray of shape (rows, len(numeric))
        NaN for missing values.
    texts : list of list of str
        The stripped cells of each textual column.

    Raises
    ------
    HarflowError
        If a row has too few or too many cells, or a numeric cell is not a finite number.
    """
    buffer = bytearray()  # Grows in place; concatenating blocks would double the peak memory.
    texts: list[list[str]] = [[] for _ in textual]
    blocks = _BlockReader(sheet, numeric, textual, ragged).iter_blocks()
    for values, cells in show_progress(blocks, f"reading {sheet.path.name}", "block"):
        keep = keep_empty_rows | ~np.isnan(values).all(axis=1)
        for row in np.flatnonzero(~keep):
            keep[row] = any(cells[index][row] for index in textual)
        buffer += (values if keep.all() else values[keep]).data
        for column, index in zip(texts, textual, strict=True):
            column += compress(cells[index], keep)
    return np.frombuffer(buffer).reshape(-1, len(numeric)), texts


class _BlockReader:
    def __init__(self, sheet: Sheet, numeric: Sequence[int], textual: Sequence[int], ragged: bool):
        self.sheet, self.numeric, self.ragged = sheet, tuple(numeric), ragged
        self.textual = tuple({0, *textual} - {*numeric})  # Column 0 marks comments and totals.

    def iter_blocks(self) -> Iterator[_Block]:
        sheet = self.sheet
        if sheet.workbook_rows:
            for rows in batched(sheet.workbook_rows, BLOCK_ROWS, strict=False):
                yield self.parse_text(self.normalize_rows(rows), len(sheet.header))
            return
        decimal_mark = "," if sheet.separator != "," and self.has_decimal_comma() else "."
        with open_text(sheet.path) as file:
            line = 1 + len(list(islice(file, sheet.line)))
            while text := file.read(BLOCK_CHARACTERS) + file.readline():
                if '"' in text and text.count('"') % 2:  # Do not split inside a quoted cell.
                    text += file.read()
                block = self.parse_if_regular(text, decimal_mark)
                if block is None:
                    irregular = sheet.split_rows(io.StringIO(text), line)
                    block = self.parse_text(self.normalize_rows(irregular), len(sheet.header))
                yield block
                line += text.count("\n")

    def has_decimal_comma(self) -> bool:
        rows = [cells for _, cells in islice(self.sheet.iter_rows(), 200)]
        sample = [cells[i] for cells in rows for i in self.numeric if i < len(cells)]
        with suppress(HarflowError):  # `normalize_rows` reports an ambiguous comma.
            return "," in "".join(sample) and not parsing.detect_thousands_mark(sample)
        return False

    def parse_text(self, text: str, width: int, separator: str = ",", mark: str = ".") -> _Block:
        """Parse rows of `width` cells whose numbers are plain, with the decimal `mark`."""
        if not text:
            return np.empty((0, len(self.numeric))), {index: [] for index in self.textual}
        start, stop = min(self.numeric), max(self.numeric) + 1
        surplus = range(len(self.sheet.header), width)  # Left by a separator at each line's end.
        is_stackable = stop - start == len(self.numeric) and not surplus and '"' not in text
        if len(text) > MAX_STACKED_CHARACTERS or not is_stackable:
            return _parse_csv(text, width, self.numeric, self.textual, surplus, separator, mark)
        lines = list(filter(None, text.split("\n")))
        if any(line.count(separator) != width - 1 for line in lines):
            raise ValueError(f"not every row has {width} cells")
        runs = (line.split(separator, start)[-1].rsplit(separator, width - stop) for line in lines)
        stacked = "".join(run[0] + "\n" for run in runs).replace(separator, "\n")
        values, _ = _parse_csv(stacked, 1, (0,), (), range(0), separator, mark)
        texts = {}
        for index in self.textual:
            texts[index] = strip_cells([line.split(separator, index + 1)[index] for line in lines])
        return values.reshape(len(lines), -1).take(np.subtract(self.numeric, start), axis=1), texts

    def parse_if_regular(self, text: str, decimal_mark: str) -> _Block | None:
        """Parse `text` verbatim; return None if it needs `normalize_rows`."""
        separator = self.sheet.separator
        first_line = re.search(".+", text)
        width = len(split_line(first_line[0], separator)) if first_line else 0
        if separator == " " or width <= max(self.numeric + self.textual):
            return None
        try:
            values, texts = self.parse_text(text, width, separator, decimal_mark)
        except ValueError:
            return None
        has_multiline_cell = '"' in text and len(values) != len(re.findall(".+", text))
        has_comment = any(map(_COMMENT_OR_TOTAL.match, texts.get(0, ())))
        is_short_and_empty = width < len(self.sheet.header) and np.isnan(values).all(axis=1).any()
        if has_multiline_cell or has_comment or is_short_and_empty or np.isinf(values).any():
            return None
        return values, texts

    def normalize_rows(self, rows: Iterable[Row]) -> str:
        """Write the data among `rows` as rectangular CSV with plain numbers."""
        sheet, width = self.sheet, len(self.sheet.header)
        first_value, last_column = min(self.numeric), max(self.numeric + self.textual)
        records = {}
        for line, cells in filter(sheet.is_data, rows):
            if cells[0].startswith("#") or (len(cells) < width and not any(cells)):
                continue
            # Scripts write only the frame number where they detect nobody.
            is_truncated = not self.ragged and first_value < len(cells) <= last_column
            if is_truncated or any(cells[width:]):
                raise HarflowError(
                    f"{sheet.path}, row {line}: {len(cells)} cells under a header of {width}; "
                    "the file is truncated, or a cell contains the separator"
                )
            records[line] = cells[:width] + [""] * (width - len(cells))
        numbers = [cells[index] for cells in records.values() for index in self.numeric]
        if not all(map(_PLAIN_CELL.fullmatch, numbers)):
            mark = parsing.detect_thousands_mark(numbers)
            for (line, cells), index in product(records.items(), self.numeric):
                try:
                    number = parsing.parse_number(parsing.remove_thousands_mark(cells[index], mark))
                except HarflowError as error:
                    location = f"{sheet.path}, row {line}, column {sheet.header[index]}"
                    raise HarflowError(f"{location}: {error}") from None
                cells[index] = repr(number)
        output = io.StringIO()
        csv.writer(output, lineterminator="\n").writerows(records.values())
        return output.getvalue()


def _parse_csv(
    text: str,
    width: int,
    numeric: tuple[int, ...],
    textual: tuple[int, ...],
    empty: range,
    separator: str,
    decimal_mark: str,
) -> _Block:
    """Parse `text` with pyarrow; raise `ValueError` if a row or a cell does not conform."""
    import pyarrow.csv

    names = [str(index) for index in range(width)]
    groups = {"float64": numeric, "string": textual, "null": empty}
    types = {names[index]: dtype for dtype, indices in groups.items() for index in indices}
    table = pyarrow.csv.open_csv(
        pyarrow.BufferReader(text.encode()),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**31 - 1),
        pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=width > 1),
        pyarrow.csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=_NULL_VALUES,
            decimal_point=decimal_mark,
        ),
    ).read_all()
    batch = table.select(range(len(numeric))).combine_chunks().to_batches()[0]
    texts = {index: strip_cells(table[names[index]].to_pylist()) for index in textual}
    return batch.to_tensor(null_to_nan=True).to_numpy(), texts
