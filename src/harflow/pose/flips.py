"""Repair isolated frames in which the pose network confuses a person's front and back."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harflow.core import Arrays
from harflow.preprocessing.imputation import interpolate_gaps

LEFT, RIGHT = [11, 23], [12, 24]
"""The landmark indices of the shoulder and the hip."""


@dataclass(frozen=True)
class FlipConfig:
    """The median filter that detects flipped frames."""

    radius: int = 2
    """The number of frames on either side of a frame that it is compared with."""
    max_deviation: float = 0.5
    """The maximum distance of the trunk's lateral vector from its median, in trunk widths."""


CONFIG = FlipConfig()


def repair_flips(landmarks: Arrays) -> Arrays:
    """Replace the points of flipped frames by interpolation between their neighbours.

    Parameters
    ----------
    landmarks
        The tracker's arrays. `picture` and `world`, (frames, slots, joints, axes), are modified.

    Returns
    -------
    dict
        `landmarks` itself.
    """
    for slot in range(landmarks["world"].shape[1]):
        frames = np.flatnonzero(np.isfinite(landmarks["world"][:, slot, 0, 0]))
        for run in np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1):
            if len(run) <= CONFIG.radius:
                continue
            flipped = _detect_flips(landmarks["world"][run, slot])
            if flipped.any() and not flipped.all():
                for points in (landmarks["picture"], landmarks["world"]):
                    points[run, slot] = interpolate_gaps(points[run, slot], ~flipped[:, None])
    return landmarks


def _detect_flips(world: np.ndarray) -> np.ndarray:
    lateral = (world[:, LEFT] - world[:, RIGHT]).sum(axis=1)
    padded = np.pad(lateral, ((CONFIG.radius, CONFIG.radius), (0, 0)), mode="reflect")
    median = np.median(sliding_window_view(padded, 2 * CONFIG.radius + 1, axis=0), axis=2)
    width = np.median(np.linalg.norm(lateral, axis=1))
    return np.asarray(np.linalg.norm(lateral - median, axis=1) > CONFIG.max_deviation * width)
