"""Read Excel and LibreOffice workbooks as rows of text."""

import datetime
import re
import zipfile
import zlib
from pathlib import Path

from harflow.core import HarflowError
from harflow.utils.filesystem import check_file_size

MAX_WORKBOOK = 256 * 2**20
"""Maximum size of a workbook in bytes, both compressed and uncompressed."""
MAX_CELLS = 10_000_000
"""Maximum area of a worksheet."""
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})([0-9]{1,9})"[^>/]*>')
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, UnicodeError)


def read_workbook(path: Path) -> dict[str, list[tuple[int, list[str]]]]:
    """Return the rows of each worksheet of `path`, as one-based row numbers and text cells."""
    from python_calamine import CalamineError, CalamineWorkbook

    check_file_size(path, MAX_WORKBOOK)
    supports_merges = path.suffix.lower() != ".ods"
    try:
        if zipfile.is_zipfile(path):
            _check_uncompressed_size(path)
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        sheets = {}
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=supports_merges)
            rows = sheet.to_python(skip_empty_area=False)
            for (top, column), (bottom, _) in sheet.merged_cell_ranges if supports_merges else ():
                for row in rows[top + 1 : bottom + 1]:  # Copy a merged cell to all of its rows.
                    row[column : column + 1] = rows[top][column : column + 1]
            sheets[name] = [(n, list(map(_format_cell, row))) for n, row in enumerate(rows, 1)]
        return sheets
    except (CalamineError, *_ZIP_ERRORS) as error:
        raise HarflowError(f"{path}: not a readable workbook ({error})") from None


def _check_uncompressed_size(path: Path) -> None:
    """Reject a small archive that expands to a large one, or has one very distant cell."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK:
            raise HarflowError(f"{path}: over {MAX_WORKBOOK >> 20} MB unpacked; save it as CSV")
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            height = width = 0
            for cell in _FILLED_CELL.finditer(archive.read(name)):
                column = sum((letter - 64) * 26**i for i, letter in enumerate(cell[1][::-1]))
                height, width = max(height, int(cell[2])), max(width, column)
            if height * width > MAX_CELLS:
                raise HarflowError(f"{path}: a sheet spans over {MAX_CELLS:,} cells; save as CSV")


def _format_cell(value: object) -> str:
    """Format `value` as it is typed: 1 and not 1.0, and a duration as a clock time."""
    if isinstance(value, datetime.timedelta):
        return f"0:{value.total_seconds():09.6f}"
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()
