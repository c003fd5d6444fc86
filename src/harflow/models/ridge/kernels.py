"""Kernels between clips: one for each feature block, and their weighted sum.

A block's kernel is exp(sharpness × (cosine - 1)).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from harflow.core import Arrays
from harflow.features.blocks import compute_even_mean, dequantize_halves, get_halves, list_blocks
from harflow.models.ridge.config import CONFIG
from harflow.models.weighting import combine_weighted
from harflow.utils.devices import get_worker_count
from harflow.utils.parallel import map_parallel

MIN_CLIPS_FOR_THREADS = 500
"""From this clip count, blocks are computed in threads. The result is the same."""


class _CentredHalves(NamedTuple):
    """A block's centred halves, and each clip's squared length in them."""

    even: np.ndarray
    odd: np.ndarray
    even_square: np.ndarray
    odd_square: np.ndarray

    @property
    def inverse_norm(self) -> np.ndarray:
        """Each clip's normalizing factor. Scaling the products is cheaper than the halves."""
        return np.asarray(1 / (np.sqrt(self.even_square + self.odd_square) + 1e-6))


def compute_centres(features: Arrays) -> Arrays:
    """Return each block's mean in `features`, and the median log fps (NaN if half lack one)."""
    state = {f"{name}:centre": compute_even_mean(features, name) for name in list_blocks(features)}
    if "tempo" in features:
        rates = features["tempo"][:, 2]
        finite = rates[np.isfinite(rates)]
        state["log_fps"] = np.array(np.median(finite) if 2 * len(finite) > len(rates) else np.nan)
    return state


def _center_halves(features: Arrays, name: str, state: Arrays) -> _CentredHalves:
    even, odd = dequantize_halves(features, name)
    even -= state[f"{name}:centre"]
    return _CentredHalves(even, odd, np.vecdot(even, even), np.vecdot(odd, odd))


def _apply_kernel(
    even: np.ndarray, odd: np.ndarray, scale: np.ndarray, state: Arrays
) -> np.ndarray:
    """Return (2, ...) kernels: to the other clips, and to their mirror images."""
    pair = np.empty((2, *even.shape), np.float32)
    np.add(even, odd, out=pair[0])
    np.subtract(even, odd, out=pair[1])
    pair *= scale
    pair -= 1
    pair *= float(state.get("sharpness", 1))
    return np.exp(pair, out=pair)


def iter_block_kernels(new: Arrays, stored: Arrays, state: Arrays) -> Iterator[np.ndarray]:
    """Yield each block's (2, new, stored) kernel: to `stored`, and to its mirror images."""

    def compute_block(name: str) -> np.ndarray:
        columns = _center_halves(stored, name, state)
        rows = columns if new is stored else _center_halves(new, name, state)
        scale = np.outer(rows.inverse_norm, columns.inverse_norm)
        return _apply_kernel(rows.even @ columns.even.T, rows.odd @ columns.odd.T, scale, state)

    names = list_blocks(stored)
    clip_count = len(get_halves(stored, names[0])[0])
    threads = get_worker_count() if clip_count >= MIN_CLIPS_FOR_THREADS else 1
    return map_parallel(compute_block, names, threads)


def apply_mirror(pair: np.ndarray, mirror: float) -> np.ndarray:
    """Combine a kernel `pair`, which equals training on mirrored copies of weight `mirror`."""
    return (pair[0] + np.float32(mirror) * pair[1]) / np.float32(1 + mirror)


def compute_tempo_kernel(new: Arrays, stored: Arrays, state: Arrays) -> np.ndarray:
    """Return the (new, stored) kernel of duration and speed. A missing fps is the median."""
    points = []
    for features in (new, stored):
        frames, speed, rate = features["tempo"].T
        offset = np.nan_to_num(rate - np.float32(state["log_fps"]))
        points.append(np.stack([frames - offset, speed + offset]) / np.float32(CONFIG.tempo_width))
    distances = np.square(points[0][:, :, None] - points[1][:, None]).mean(axis=0)
    return np.exp(-distances / 2)


def apply_tempo(kernel: np.ndarray, tempo: np.ndarray, weight: float) -> np.ndarray:
    """Multiply `kernel` by the `tempo` kernel at `weight`, so each class can have its tempo."""
    return kernel * (1 - weight + weight * tempo)


def compute_kernel(new: Arrays, stored: Arrays, state: Arrays) -> np.ndarray:
    """Compute the weighted kernel of all blocks.

    Parameters
    ----------
    new, stored
        Feature blocks of two sets of clips.
    state
        The centres, weights, mirror weight and tempo weight of a fitted model.

    Returns
    -------
    kernel
        (new, stored) float32.
    """
    pair = combine_weighted(iter_block_kernels(new, stored, state), state["weights"])
    kernel = apply_mirror(pair, float(state["mirror"]))
    if weight := float(state.get("tempo_weight", 0)):
        kernel = apply_tempo(kernel, compute_tempo_kernel(new, stored, state), weight)
    return kernel


def compute_diagonal(features: Arrays, names: list[str], state: Arrays) -> np.ndarray:
    """Return each clip's kernel to itself, over the blocks `names` of `features`."""
    halves = (_center_halves(features, name, state) for name in names)
    parts = (_apply_kernel(d.even_square, d.odd_square, d.inverse_norm**2, state) for d in halves)
    return apply_mirror(combine_weighted(parts, state["weights"]), float(state["mirror"]))
