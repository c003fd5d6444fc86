"""Normalized image coordinates, whose aspect ratio the keypoint file does not state.

The common ratios 9:16, 3:4, 1:1, 4:3 and 16:9 are the powers of 4/3 from -2 to 2, so a ratio is
identified by its exponent. The same movement in another of them has exactly that other exponent.
"""

from dataclasses import dataclass

import numpy as np

from harflow.core import Layout
from harflow.preprocessing.anatomy import SIDES, PoseSample, average_finite, measure_uprightness
from harflow.preprocessing.geometry import compute_length

BASE = 4 / 3
MAX_EXPONENT = 3
"""21:9. No image is assumed to be wider, or narrower than 9:21."""
LIMB_LENGTHS = (
    ("shoulder", "elbow", 0.55),
    ("elbow", "wrist", 0.5),
    ("hip", "knee", 0.76),
    ("knee", "ankle", 0.71),
    ("heel", "foot_index", 0.38),
)
BONE_LENGTHS = (
    ("shoulder", "hip", 1.0),
    ("left_shoulder", "right_shoulder", 0.65),
    ("left_hip", "right_hip", 0.38),
    ("left_ear", "right_ear", 0.24),
    ("ear", "nose", 0.2),
    *((f"{s}_{a}", f"{s}_{b}", length) for s in SIDES for a, b, length in LIMB_LENGTHS),
)
"""The distances between MediaPipe's points on an adult, in trunks, without foreshortening."""


@dataclass(frozen=True)
class AspectRatioConfig:
    """The estimation of an image's aspect ratio from a body."""

    origin_tolerance: float = 0.01
    """The distance in trunk lengths within which the hips' midpoint counts as the origin."""
    yaw_bias: float = 0.3
    """People seldom face the camera squarely, so they look narrow, and the exponent is this much
    too high. This correction minimizes the number of wrong estimates on Florence3D."""
    power: int = 8
    """A higher power gives the least foreshortened bones more weight."""


CONFIG = AspectRatioConfig()


def is_mediapipe(layout: Layout) -> bool:
    """Return whether `layout` has the joints that identify MediaPipe's."""
    return {"left_eye_inner", "left_foot_index"} <= set(layout.joints)


def has_normalized_coordinates(body: PoseSample) -> bool:
    """Return whether the shoulders of `body` lie in the unit square, with y down.

    Pixel coordinates exceed 1, and MediaPipe's world points, centred on the hips, are negative.
    """
    shoulders, nose, hips = average_finite(body.get_joints(["shoulder", "nose", "hip"])[..., :2])
    if np.isnan(shoulders).any() and "left_shoulder" in body.joints:
        shoulders = nose
    inside = bool(((shoulders > 0) & (shoulders < 1)).all())
    return inside and not (np.abs(hips) < 0.02).all() and measure_uprightness(body) < 0.5


def has_estimated_depth(body: PoseSample, layout: Layout) -> bool:
    """Return whether z of `body` is MediaPipe's estimate: unlike x and y, relative to the hips."""
    if body.axes == 2:
        return False
    trunk = average_finite(compute_length((body["shoulder"] - body["hip"])[:, :2]))
    x, y, z = average_finite(np.abs(body["hip"])) / (trunk or np.nan)
    hip_relative = bool(z < CONFIG.origin_tolerance < min(x, y)) and measure_uprightness(body) < 0
    if is_mediapipe(layout):
        return hip_relative or has_normalized_coordinates(body)
    return hip_relative and has_normalized_coordinates(body)


def compute_scaled_bones(body: PoseSample) -> np.ndarray:
    """Return the (frames, bones, axes) bones of `body`, divided by their `BONE_LENGTHS`."""
    starts, ends, lengths = zip(*BONE_LENGTHS, strict=True)
    return (body.get_joints(ends) - body.get_joints(starts)) / np.array(lengths)[:, None]


def estimate_exponent(*bodies: PoseSample) -> int:
    """Estimate the power of `BASE` that x must be multiplied by to restore human proportions.

    Projection can shorten a bone but never lengthen it. So the scaled bones lie in a circle; in
    normalized coordinates, in an ellipse of the inverse aspect ratio.

    Parameters
    ----------
    *bodies
        Individuals in the same image. Only x and y are read.

    Returns
    -------
    int
        From `-MAX_EXPONENT` to `MAX_EXPONENT`; 0 if no bone is visible.
    """
    bones = np.concatenate([compute_scaled_bones(body)[..., :2].reshape(-1, 2) for body in bodies])
    squares = np.square(bones[np.isfinite(bones).all(axis=1)])
    if not squares.any():
        return 0
    squares /= squares.max()
    # The sum of the lengths' powers is convex, so its slope between two ratios selects the better.
    ratios = BASE ** (np.arange(0.5 - MAX_EXPONENT, MAX_EXPONENT)[:, None] + CONFIG.yaw_bias)
    widths, heights = ratios * squares[:, 0], squares[:, 1] / ratios
    slopes = ((widths + heights) ** (CONFIG.power - 1) * (widths - heights)).sum(axis=1)
    return int((slopes < 0).sum()) - MAX_EXPONENT
