"""Outlier removal and gap interpolation, for clips, long recordings and the pose tracker."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class OutlierConfig:
    """The limits beyond which a joint is a tracking error."""

    bone_factor: float = 2
    """In clips: the longest bone, in multiples of its median length plus the mean of all bones'."""
    max_radii: float = 12
    """In long recordings: the maximum distance from the median joint, in body radii."""


CONFIG = OutlierConfig()


def is_visible(positions: np.ndarray) -> np.ndarray:
    """Return the (...) mask of finite points in `positions`, (..., axes); faster than `all`."""
    return np.isfinite(positions @ np.ones(positions.shape[-1], positions.dtype))


def mask_outliers(
    positions: np.ndarray,
    distances: np.ndarray,
    limits: float | np.ndarray,
    sources: np.ndarray | None = None,
) -> np.ndarray:
    """Set joints to NaN where they are too far from their reference, such as their parent.

    Parameters
    ----------
    positions
        (frames, joints, axes).
    distances
        (frames, points) distances of the tested points from their references. NaN is no outlier.
    limits
        The maximum distance: a scalar, or (points,).
    sources
        (points, joints) weights, positive for the joints that a point is computed from. By default
        the points are the joints.

    Returns
    -------
    ndarray
        A copy of `positions`.
    """
    outliers = distances > limits
    if sources is not None:
        outliers = outliers @ sources > 0
    return np.where(outliers[..., None], np.nan, positions)


def interpolate_gaps(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Fill each joint's gaps linearly over the frames, and hold its first and last valid value.

    Parameters
    ----------
    values
        (frames, joints, axes).
    valid
        The (frames, joints) mask of the values to retain, or (frames, 1) for all joints.

    Returns
    -------
    ndarray
        A copy of `values` with the same dtype. A joint that is never valid is zero.
    """
    valid = np.broadcast_to(valid, values.shape[:2])
    values = np.where(valid[..., None], values, 0)
    for joint in np.flatnonzero(valid.any(axis=0) & ~valid.all(axis=0)):
        samples, gaps = np.flatnonzero(valid[:, joint]), np.flatnonzero(~valid[:, joint])
        for series in values[:, joint].T:
            series[gaps] = np.interp(gaps, samples, series[samples])
    return values


def interpolate_frames(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Sample whole frames at fractional indices, to move a series to another time base.

    It rounds differently from `interpolate_gaps`, and stored models depend on both.

    Parameters
    ----------
    values
        (frames, ...).
    indices
        (samples,) from 0 to frames - 1.

    Returns
    -------
    ndarray
        (samples, ...), NaN where either neighbouring frame is.
    """
    lower = np.minimum(indices.astype(int), len(values) - 2)
    fractions = (indices - lower).reshape(-1, *[1] * (values.ndim - 1))
    return np.asarray(values[lower] + fractions * (values[lower + 1] - values[lower]))
