"""Detect the format of an annotation file, and read it."""

from collections.abc import Callable
from pathlib import Path

from harflow.core import HarflowError
from harflow.core.errors import format_count
from harflow.io.annotations import (
    audacity,
    bento,
    boris,
    elan,
    elan_text,
    frame_labels,
    label_lines,
    plain,
)
from harflow.io.annotations.events import Annotations
from harflow.io.tables.sheet import WORKBOOK_SUFFIXES, Sheet, find_sheet, wrap_file_errors
from harflow.utils.filesystem import MAX_TEXT, check_file_size

READERS = {
    ".eaf": elan.read_eaf,
    ".boris": boris.read_project,
    ".boris.gz": boris.read_project,
    ".annot": bento.read_annot,
}
SUFFIXES = tuple(READERS)
"""The suffixes of the formats that are not tables."""
TABLE_FORMATS = (boris, elan_text, plain)
"""Modules with an `is_header` and a `read_table` function, in order of precedence."""
NO_HEADER = (
    "found no header row with start, end and label, nor labels for each frame, nor an export of "
    "BORIS, ELAN or Audacity"
)


def read_annotations(path: Path) -> Annotations:
    """Read the annotation file at `path`, in any of the formats of docs/annotations.md.

    Raises
    ------
    HarflowError
        If the file is unreadable, invalid or of another format. The message starts with `path`.
    """
    with wrap_file_errors(path):
        check_file_size(path, MAX_TEXT)
        readers = (read for suffix, read in READERS.items() if path.name.lower().endswith(suffix))
        read = next(readers, None) or find_annotation_table(path)
        if read is None:
            raise HarflowError(NO_HEADER)
        result = read(path)
    if count := sum(not event.confirmed for event in result.events):
        result.notes.append(
            f"has {format_count(count, 'unconfirmed prediction')}, so it is learned from and never "
            f"scored against; after reviewing all of it, {result.confirmation}"
        )
    return result


def find_annotation_table(path: Path) -> Callable[[Path], Annotations] | None:
    """Return the reader of the text file or workbook at `path`; None if it has no annotations."""
    if sheet := find_sheet(path, lambda cells: any(f.is_header(cells) for f in TABLE_FORMATS)):
        module = next(module for module in TABLE_FORMATS if module.is_header(sheet.header))
        return lambda _: module.read_table(sheet)
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        if bento.is_bento_file(path):
            return bento.read_annot
        if label_lines.is_line_file(path):
            return label_lines.read_lines
    if frames := frame_labels.find_table(path):
        return lambda _: frame_labels.read_table(frames)
    if rows := _find_headerless_table(path):
        return lambda _: audacity.read_labels(rows) or elan_text.read_headerless_table(rows)
    return None


def _find_headerless_table(path: Path) -> Sheet | None:
    sheet = find_sheet(path, lambda row: elan_text.is_data_row(row) or audacity.is_data_row(row))
    # Rows under an unrecognized header are not a headerless export.
    if sheet is None or any(all(cells[:3]) and cells[0][0] != "#" for _, cells in sheet.above):
        return None
    return sheet
