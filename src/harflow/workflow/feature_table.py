"""A stage's features of all clips on disk: Parquet for skeleton features, otherwise safetensors.

A Parquet table has a column `clip`, and its metadata gives the shape of each array. A curve has a
row for each frame, a column `frame` and a column for each channel. Other features have a row for
each clip and a column for each array, which is a flattened list unless it is a scalar.
"""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from harflow.core import Arrays
from harflow.utils.filesystem import read_arrays

TABLE_FILE, ARRAY_FILE = "features.parquet", "features.safetensors"


def write_feature_table(
    path: Path, clips: list[str], features: Arrays, channels: list[str]
) -> None:
    """Write `features` to `path` as Parquet.

    Parameters
    ----------
    clips
        The name of each clip.
    features
        Arrays of shape (clips, ...). A curve is the only array, of shape (clips, frames, channels).
    channels
        The name of each channel of a curve. It is empty for other features.
    """
    features = dict(sorted(features.items()))  # Cached and computed results differ in key order.
    if channels:
        (curves,) = features.values()
        frames = np.arange(curves.shape[1], dtype=np.int32)
        columns = {"clip": np.repeat(clips, len(frames)), "frame": np.tile(frames, len(clips))}
        columns |= zip(channels, curves.reshape(-1, len(channels)).T, strict=True)
    else:
        columns = {"clip": np.array(clips)} | {name: _to_column(a) for name, a in features.items()}
    shapes = json.dumps({name: array.shape for name, array in features.items()})
    table = pa.table(columns, metadata={"shapes": shapes})
    # Dictionary encoding stores an int8 in one byte instead of four, and only slows down floats.
    parquet.write_table(table, path, use_dictionary=not channels, write_statistics=False)


def _to_column(array: np.ndarray) -> pa.Array:
    values = pa.array(array.ravel())
    return values if array.ndim == 1 else pa.FixedSizeListArray.from_arrays(values, array[0].size)


def read_feature_table(path: Path) -> Arrays:
    """Return the `features` that `write_feature_table` wrote to `path`, sorted by name."""
    table = parquet.ParquetFile(path).read()
    features = {}
    for name, shape in sorted(json.loads(table.schema.metadata[b"shapes"]).items()):
        if name not in table.column_names:
            values = np.column_stack([column.to_numpy() for column in table.columns[2:]])
        else:
            column = table[name].combine_chunks()
            values = np.array(column.flatten() if len(shape) > 1 else column)
        features[name] = values.reshape(shape)
    return features


def read_features(artifacts: Iterable[Path]) -> Arrays:
    """Return the merged features of the stages' `artifacts`, as arrays of shape (clips, ...)."""
    features: Arrays = {}
    for artifact in artifacts:
        if (artifact / TABLE_FILE).exists():
            features |= read_feature_table(artifact / TABLE_FILE)
        elif (artifact / ARRAY_FILE).exists():
            features |= read_arrays(artifact / ARRAY_FILE)
    return features
