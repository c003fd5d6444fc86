"""Seeded augmentation transforms: one per clip and epoch, applied to all frames of the clip."""

import zlib

import numpy as np

from harflow.core import Arrays
from harflow.features.stages import stage

COLUMNS = ("rotation_degrees", "shift_x", "shift_y", "zoom", "mirror", "start", "end")
"""Shifts are fractions of the frame, `start` and `end` of the clip; `mirror` is 1 or -1."""
MIRROR = COLUMNS.index("mirror")
IDENTITY = (0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0)
MIRRORED = (0.0, 0.0, 0.0, 1.0, -1.0, 0.0, 1.0)


@stage("id", rule="augment")
def transforms(
    clip_id: str,
    *,
    epochs: int,
    seed: int,
    rotation: float,
    shift: float,
    zoom: float,
    time_jitter: float = 0.0,
) -> Arrays:
    """Draw one random transform per epoch.

    Parameters
    ----------
    clip_id, seed
        Together they seed the generator, so the result depends on no other clip.
    epochs
        The number of transforms.
    rotation, shift, zoom, time_jitter
        The maximum deviations from `IDENTITY`, in the units of `COLUMNS`.

    Returns
    -------
    Arrays
        `transforms`, float32 (epochs, len(COLUMNS)).
    """
    rng = np.random.default_rng([seed, zlib.crc32(clip_id.encode())])
    draws = rng.uniform(-1, 1, (epochs, len(COLUMNS)))
    table = IDENTITY + draws * (rotation, shift, shift, zoom, 0, time_jitter, time_jitter)
    table[:, MIRROR] = np.where(draws[:, MIRROR] < 0, -1, 1)
    return {"transforms": table.astype(np.float32)}


def disable_mirroring(table: np.ndarray) -> np.ndarray:
    """Return a copy of the (..., len(COLUMNS)) `table` with `mirror` set to 1."""
    return np.where(np.arange(len(COLUMNS)) == MIRROR, 1, table)
