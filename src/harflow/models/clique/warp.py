"""Apply augmentation transforms to a batch of clips on its device."""

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def build_affine_maps(table: Tensor, height: int, width: int) -> Tensor:
    """Convert a (..., COLUMNS) `table` to (..., 3, 2) maps of output (x, y, 1) to input (x, y)."""
    degrees, x, y, zoom, mirror = table.unbind(-1)[:5]
    cos, sin = torch.cos(degrees.deg2rad()) / zoom, torch.sin(degrees.deg2rad()) / zoom
    terms = [cos * mirror, sin * mirror * width / height, -sin * height / width, cos, 2 * x, 2 * y]
    return torch.stack(terms, dim=-1).unflatten(-1, (3, 2))


def build_pixel_grid(height: int, width: int) -> Tensor:
    """Return the (height × width, 3) pixel centres as (x, y, 1), from -1 to 1."""
    axes = ((2 * torch.arange(n) + 1) / n - 1 for n in (height, width))
    y, x = torch.meshgrid(*axes, indexing="ij")
    return torch.stack([x, y, torch.ones_like(x)], dim=-1).flatten(0, 1)


def select_frames(table: Tensor, available: int, count: int) -> Tensor:
    """Return (..., count) evenly spaced frame indices between each transform's start and end."""
    start, end = table[..., 5:6], table[..., 6:7]
    times = start + (end - start) * (torch.arange(count) + 0.5) / count
    return (times * available + 1e-3).long().clamp(0, available - 1)


def warp_clips(clips: Tensor, maps: Tensor, grid: Tensor) -> Tensor:
    """Resample (batch, frames, channels, height, width): every frame of a clip by the same map."""
    planes, points, size = clips.flatten(1, 2), grid @ maps, clips.shape[-2:]
    if clips.is_cpu and planes.shape[1] >= BLOCK_PLANES:
        flat = planes.flatten(2).contiguous().numpy()
        warped = torch.from_numpy(_resample_planes(flat, points.numpy(), *size))
    else:
        points = points.unflatten(1, size)
        warped = functional.grid_sample(planes, points, padding_mode="border", align_corners=False)
    return warped.view_as(clips)


BLOCK_PLANES = 4
"""Planes that share one read of a pixel's coordinates and weights, and stay in the cache."""


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _resample_planes(planes: np.ndarray, points: np.ndarray, height: int, width: int) -> np.ndarray:
    """Sample (clips, planes, pixels) bilinearly at (clips, pixels, 2) `points` from -1 to 1.

    It is several times faster than torch, and replicates the edges. It needs at least
    `BLOCK_PLANES` planes of at least 2 × 2 pixels.
    """
    out = np.empty_like(planes)
    count, pixels = planes.shape[1:]
    corners, weights = np.empty(pixels, np.uint32), np.empty((pixels, 4), np.float32)
    right, below = np.uint32(1), np.uint32(width)
    for clip in range(len(planes)):
        for pixel in range(pixels):
            x = min(max(((points[clip, pixel, 0] + 1) * width - 1) / 2, 0), width - 1)
            y = min(max(((points[clip, pixel, 1] + 1) * height - 1) / 2, 0), height - 1)
            column, row = min(int(x), width - 2), min(int(y), height - 2)
            x, y = x - column, y - row
            corners[pixel] = row * width + column
            weights[pixel] = (1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y
        for first in range(0, count, BLOCK_PLANES):
            # The last group overlaps the one before it, so that this loop has a constant length.
            first = min(first, count - BLOCK_PLANES)
            source, target = planes[clip, first:], out[clip, first:]
            for pixel in range(pixels):
                top, bottom = corners[pixel], corners[pixel] + below
                a, b = weights[pixel, 0], weights[pixel, 1]
                c, d = weights[pixel, 2], weights[pixel, 3]
                for plane in range(BLOCK_PLANES):
                    upper = a * source[plane, top] + b * source[plane, top + right]
                    lower = c * source[plane, bottom] + d * source[plane, bottom + right]
                    target[plane, pixel] = upper + lower
    return out
