"""Numerical routines shared by the skeleton and video features."""

from functools import cache, lru_cache

import numpy as np

DCT_CHANNELS = 3
"""The number of cosine time channels that `compute_log_moments` prepends to a series."""


def compute_log_moments(series: np.ndarray, floor: float | np.ndarray) -> np.ndarray:
    """Compute the matrix logarithm of I + (second moments of `series`) / `floor`.

    `DCT_CHANNELS` cosine channels are prepended, so the moments also encode each channel's mean
    and whether it peaks early, late or in the middle.

    Parameters
    ----------
    series
        (..., time, channels).
    floor
        The noise variance: a scalar, or (..., time, 1) to weight frames with a low floor more.

    Returns
    -------
    np.ndarray
        float32 (..., DCT_CHANNELS + channels, DCT_CHANNELS + channels), after `scale_diagonal`.
    """
    factor = compute_log_factor(series, floor)
    return scale_diagonal(factor.mT @ factor)


def scale_diagonal(matrices: np.ndarray) -> np.ndarray:
    """Scale diagonals by √½ in place, so that upper triangles preserve Frobenius distances."""
    np.einsum("...ii->...i", matrices)[:] *= np.sqrt(0.5)
    return matrices


def compute_log_factor(series: np.ndarray, floor: float | np.ndarray) -> np.ndarray:
    """Return F, (..., time, DCT_CHANNELS + channels), with FᵀF the unscaled log moments.

    See `compute_log_moments` for the parameters.
    """
    frames = series.shape[-2]
    basis = np.broadcast_to(_build_dct_basis(frames), (*series.shape[:-1], DCT_CHANNELS))
    series = np.concatenate([basis, series], axis=-1)
    series *= 1 / np.sqrt(frames * floor)
    values, vectors = np.linalg.eigh(series @ series.mT)  # The smaller of the two Gram matrices.
    values = np.maximum(values[..., None], 1e-9)
    return np.asarray((np.sqrt(np.log1p(values) / values) * vectors.mT) @ series, np.float32)


@lru_cache(maxsize=16)
def _build_dct_basis(frames: int) -> np.ndarray:
    phases = np.pi * np.outer(np.arange(frames) + 0.5, range(DCT_CHANNELS)) / frames
    return np.asarray(np.cos(phases) * (0.3, 0.5, 0.5))


def compute_median(values: np.ndarray) -> np.ndarray:
    """Return the median of finite `values` on axis 0; on small arrays, faster than NumPy's."""
    ordered, count = np.sort(values, axis=0), len(values)
    return np.asarray((ordered[(count - 1) // 2] + ordered[count // 2]) / 2)


def get_upper_triangle(matrix: np.ndarray) -> np.ndarray:
    """Return the upper triangle of a square `matrix`, diagonal included, in row-major order."""
    return matrix[np.triu_indices(len(matrix))]


def sample_uniform_indices(count: int, sample_count: int) -> np.ndarray:
    """Return the middle index of each of `sample_count` equal parts of `range(count)`."""
    return (2 * np.arange(sample_count, dtype=np.int64) + 1) * count // max(2 * sample_count, 1)


def build_pooling_weights(length: int, parts: int) -> np.ndarray:
    """Return (parts, length) Gaussian weights that average equal, slightly overlapping parts."""
    offsets = (np.arange(length) + 0.5) * parts / length - (np.arange(parts)[:, None] + 0.5)
    weights = np.exp(-0.5 * (1.6 * offsets) ** 2)
    return weights / weights.sum(axis=1, keepdims=True)


def resample_series(series: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Interpolate linearly along axis 0; when downsampling, widen the filter to use every frame.

    Parameters
    ----------
    series
        (frames, ...).
    times
        Fractional frame indices, from 0 to frames - 1.

    Returns
    -------
    np.ndarray
        (len(times), ...).
    """
    radius = max(1.0, len(series) / (2 * len(times)))
    weights = np.maximum(1 - np.abs(times[:, None] - np.arange(len(series))) / radius, 0)
    weights /= weights.sum(axis=1, keepdims=True)
    return (weights @ series.reshape(len(series), -1)).reshape(len(times), *series.shape[1:])


@cache
def get_normal_samples(*shape: int) -> np.ndarray:
    """Return standard normal samples seeded by `shape`.

    Saved models depend on these values, and NumPy guarantees the stream of `RandomState`.
    """
    return np.random.RandomState(shape).standard_normal(shape)


@cache
def get_random_projection(rows: int, columns: int) -> np.ndarray:
    """Return a fixed random float32 (rows, columns) matrix with orthonormal columns."""
    basis, triangle = np.linalg.qr(get_normal_samples(rows, columns))
    return (basis * np.sign(np.diag(triangle))).astype(np.float32)
