"""Tell people from the objects in which the landmark network detects a body by mistake.

Single frames do not separate them: a false detection is sometimes as certain as a person, and a
person who is partly occluded as uncertain as a false detection. Their medians over time do.
"""

from dataclasses import dataclass

import numpy as np

from harflow.core import Arrays


@dataclass(frozen=True)
class ReliabilityConfig:
    """Thresholds on the landmark network's certainty."""

    radius: float = 2.5
    """The seconds on either side of a detection over which the median is taken."""
    min_median: float = 0.97
    """People have a median of 0.985 or more, and surgical robots and cartoons about 0.92."""
    strict_median: float = 0.998
    """It replaces `min_median` for a slot that misses that over the whole video."""
    min_peak: float = 0.99
    """An uninterrupted run of detections must exceed this at least once."""
    min_seconds: float = 5.0
    """A shorter video is too little evidence alone: a person who crouches throughout has 0.87."""


CONFIG = ReliabilityConfig()


def find_reliable_detections(landmarks: Arrays) -> np.ndarray:
    """Return the (frames, 2) mask of the detections in `landmarks` that show a person."""
    times = landmarks["times"]
    first = np.searchsorted(times, times - CONFIG.radius)
    last = np.searchsorted(times, times + CONFIG.radius, "right")
    reliable = np.isfinite(landmarks["certainty"])
    for slot in np.flatnonzero(reliable.any(axis=0)):
        certainty, detected = landmarks["certainty"][:, slot], reliable[:, slot]
        is_person = np.median(certainty[detected]) > CONFIG.min_median
        threshold = CONFIG.min_median if is_person else CONFIG.strict_median
        votes = np.r_[0, np.where(certainty > threshold, 1, -1 * detected).cumsum()]
        run_ids = np.cumsum(~detected)
        has_peak = np.bincount(run_ids, certainty > CONFIG.min_peak)[run_ids] > 0
        reliable[:, slot] &= has_peak & (votes[last] > votes[first])
    return reliable
