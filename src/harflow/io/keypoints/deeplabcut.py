"""Read DeepLabCut's CSV and HDF5, whose columns name the scorer, individual, part and quantity."""

import pickletools
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from harflow.core import HarflowError
from harflow.io.keypoints.columns import (
    WideColumns,
    parse_frames,
    parse_image_numbers,
    reject_several_videos,
)
from harflow.io.keypoints.detections import Detections
from harflow.io.keypoints.hdf5 import get_member, read_array, read_strings
from harflow.io.tables.cells import Column
from harflow.io.tables.numeric import read_columns
from harflow.io.tables.sheet import Sheet

if TYPE_CHECKING:
    import h5py

_SCALAR_OPCODES = ("UNICODE", "STRING", "INT", "LONG", "BININT1", "BININT2")
"""Suffixes of the pickle opcodes that push a string or an integer."""
_PandasTable = tuple[list[tuple[str, ...]], np.ndarray, np.ndarray]
"""The column names, the values of shape (rows, columns), and the index."""


def is_header(cells: list[str]) -> bool:
    """Return whether `cells` are DeepLabCut's last header row."""
    return {"coords", "x", "y"} <= set(map(str.casefold, cells))


def read_csv(sheet: Sheet) -> Detections:
    """Read `sheet`, whose header satisfies `is_header`."""
    key = Column([cell.casefold() for cell in sheet.header].index("coords"), "coords")
    levels = {key.get_cell(cells).casefold(): cells for _, cells in sheet.above}
    if "bodyparts" not in levels:
        raise HarflowError("DeepLabCut's bodyparts row is missing")
    titles = []
    individual = joint = ""
    for index, quantity in enumerate(sheet.header):
        column = Column(index, quantity)
        if index != key.index:  # In a workbook only the first of merged cells has the name.
            individual = column.get_cell(levels.get("individuals", [])) or individual
            joint = column.get_cell(levels["bodyparts"]) or joint
        titles.append(("", "", quantity) if index == key.index else (individual, joint, quantity))
    for line, cells in islice(sheet.iter_rows(), 1):
        if not any(cells[1:]) and not cells[0][0].isdecimal():  # pandas writes the index name here.
            sheet = replace(sheet, line=line)
    sheet = replace(sheet, header=[" ".join(filter(None, title)) for title in titles])
    columns = WideColumns(titles)
    # Labelled data has the image's path in one column, or split over three.
    label_indices = [i for i, title in enumerate(titles[:3]) if i != key.index and not title[2]]
    values, texts = read_columns(sheet, columns.indices, [key.index, *label_indices])
    labels = ["/".join(filter(None, parts)) for parts in zip(*texts, strict=True)]
    if all(label[:1].isdecimal() and not label[-1].isalpha() for label in labels):
        frames = parse_frames(sheet, texts[0], key, zero_based=True)
    else:
        frames = _parse_image_paths(labels)
    return columns.build_detections("DeepLabCut CSV", values, frames)


def read_hdf5(file: h5py.File) -> Detections:
    """Read the data frame that pandas stored, in its `table` or its `fixed` format."""
    keys = [key for key in file if "pandas_type" in get_member(file, key).attrs]
    keys = [key for key in keys if key in ("df_with_missing", "tracks")] or keys
    if len(keys) != 1:
        raise HarflowError("neither DeepLabCut's table nor a SLEAP analysis file")
    group = get_member(file, keys[0])
    names, values, index = (_read_table_format if "table" in group else _read_fixed_format)(group)
    if len(names) != values.shape[1] or not all(2 <= len(name) <= 4 for name in names):
        raise HarflowError("the columns are not named by body part and coordinate")
    # The first of three levels is the scorer, unless the user dropped that level.
    has_individuals = len(names[0]) == 4 or len({name[:-2] for name in names}) > 1
    titles = [(name[-3] if has_individuals and len(name) > 2 else "", *name[-2:]) for name in names]
    frames = index if index.dtype.kind in "iu" and index.shape == values.shape[:1] else None
    if index.dtype.kind == "S" and index.shape == values.shape[:1]:
        frames = _parse_image_paths([path.decode() for path in index.tolist()])
    columns = WideColumns(titles)
    return columns.build_detections("DeepLabCut HDF5", values[:, columns.indices], frames)


def _read_table_format(group: h5py.Group) -> _PandasTable:
    attributes, rows = get_member(group, "table").attrs, read_array(group, "table")
    blocks = [name for name in rows.dtype.names or () if name.startswith("values_block_")]
    names = [name for block in blocks for name in parse_pickled_names(attributes[f"{block}_kind"])]
    values = np.column_stack([rows[block] for block in blocks])
    return names, values.astype(float, copy=False), rows["index"]


def _read_fixed_format(group: h5py.Group) -> _PandasTable:
    names: list[tuple[str, ...]] = []
    blocks = []
    for block in range(int(group.attrs["nblocks"])):
        prefix, levels = f"block{block}_items", []
        for level in range(int(group.attrs[f"{prefix}_nlevels"])):
            labels = read_strings(group, f"{prefix}_level{level}")
            levels.append([labels[code] for code in read_array(group, f"{prefix}_label{level}")])
        names += zip(*levels, strict=True)
        blocks.append(read_array(group, f"block{block}_values"))
    index = read_array(group, "axis1") if "axis1" in group else np.empty(0)
    return names, np.column_stack(blocks).astype(float, copy=False), index


def _parse_image_paths(paths: list[str]) -> np.ndarray | None:
    """Return the frame numbers in `paths` such as `labeled-data/video/img0100.png`, or None."""
    directories = (path.replace("\\", "/").rpartition("/")[0] for path in paths)
    reject_several_videos(directories, "export a file for each")
    return parse_image_numbers(paths)


def parse_pickled_names(data: bytes) -> list[tuple[str, ...]]:
    """Parse `data`, a pickled list of string tuples, from its opcodes, so that no code can run."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, _ in pickletools.genops(bytes(data)):
        name = opcode.name
        if name.endswith(_SCALAR_OPCODES):
            stack.append(str(argument))
        elif name == "MARK":
            marks.append(len(stack))
        elif name in ("TUPLE", "TUPLE2", "TUPLE3"):
            start = marks.pop() if name == "TUPLE" else -int(name[-1])
            if not all(isinstance(item, str) for item in stack[start:]):
                break
            stack[start:] = [tuple(stack[start:])]
        elif name.endswith(("PUT", "MEMOIZE")):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name.endswith("GET"):
            stack.append(memo[argument])
        elif name in ("LIST", "EMPTY_LIST"):  # The outer list. Its items stay on the stack.
            stack.append(None)
        elif name == "STOP" and all(isinstance(item, tuple) for item in stack[1:]):
            return stack[1:]
        elif name not in ("PROTO", "FRAME", "APPEND", "APPENDS"):
            break
    raise HarflowError(
        "the pickled column names hold more than DeepLabCut's plain strings, and no pickle is "
        "run; export CSV instead"
    )
