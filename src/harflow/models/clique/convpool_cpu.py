"""Grouped 3D convolution fused with 3×3 max-pooling, on the CPU.

The forward pass filters over time by Winograd's method: it mixes the frames into as many `points`,
convolves each in 2D, mixes the products back into frames, and pools while they are in the cache.
The backward pass visits only the one position in nine that pooling selected. Each output is summed
by one thread in one order, so results do not depend on the number of threads.

Arrays are flat float32. Vector loads run past the end of a row, so inputs carry `SLACK` zeros;
what those lanes compute is never used. A tuple argument passes its length as a constant.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np

from harflow.models.clique import simd
from harflow.models.clique.simd import fma, load_splat, load_tile, make_tile, store_tile

SLACK = 64
Constant = tuple[int, ...]
kernel = numba.njit(cache=True, nogil=True, error_model="numpy")
inlined = numba.njit(inline="always")


class Shape(NamedTuple):
    """Input (batch, groups, channels, time, height, width); `kernels` filters in each group."""

    batch: int
    groups: int
    channels: int
    time: int
    height: int
    width: int
    kernels: int
    kt: int
    kh: int
    kw: int
    out_time: int
    out_height: int
    out_width: int


@kernel
def _locate_input(s: Shape, sample: int, group: int, channel: int, frame: int) -> int:
    plane = ((sample * s.groups + group) * s.channels + channel) * s.time + frame
    return plane * (s.height * s.width)


@kernel
def _locate_output(s: Shape, sample: int, group: int, k: int, frame: int) -> int:
    plane = ((sample * s.groups + group) * s.kernels + k) * s.out_time + frame
    return plane * (s.out_height * s.out_width)


@kernel
def _pool_band(band: np.ndarray, width: int, out: np.ndarray, argmax: np.ndarray) -> None:
    """Pool (columns, 3 rows) of sums. `argmax` gets each maximum's window position, 0 to 8."""
    top, middle, bottom = band[:width], band[width : 2 * width], band[2 * width :]
    for x in range(len(out)):
        best, position = top[3 * x], 0
        for i, value in enumerate(
            (
                *(top[3 * x + 1], top[3 * x + 2]),
                *(middle[3 * x], middle[3 * x + 1], middle[3 * x + 2]),
                *(bottom[3 * x], bottom[3 * x + 1], bottom[3 * x + 2]),
            )
        ):
            position = i + 1 if value > best else position
            best = value if value > best else best
        out[x], argmax[x] = best, position


@inlined
def _combine_tiles(
    blank: Any, weights: np.ndarray, source: np.ndarray, at: int, step: int, gap: int
) -> Any:
    """Return the weighted sum of the tiles that start at `at`, `at + gap` and so on."""
    total = blank
    for i in range(len(weights)):
        weight = load_splat(blank, weights, i, 0)
        total = fma(weight, load_tile(blank, source, at + i * gap, step), total)
    return total


@kernel
def _transform_frames(
    s: Shape, inputs: np.ndarray, x: np.ndarray, planes: np.ndarray, lanes: Constant
) -> None:
    """Transform one group's frames into `planes`: (channels, points, height, width)."""
    area, blank = s.height * s.width, make_tile((0, 0, 0, 0), lanes)
    for channel in range(s.channels):
        for point in range(len(inputs)):
            weights, to = inputs[point], (channel * len(inputs) + point) * area
            for at in range(0, area, 4 * len(lanes)):
                start = channel * s.time * area + at
                mixed = _combine_tiles(blank, weights, x, start, len(lanes), area)
                store_tile(mixed, planes, to + at, len(lanes))


@kernel
def _convolve_groups(
    groups: np.ndarray,
    s: Shape,
    x: np.ndarray,
    weight: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
    out: np.ndarray,
    argmax: np.ndarray,
    first: int,
    block: Constant,
    lanes: Constant,
    kw: Constant,
) -> None:
    """`weight` is (groups, points, channels, kh, kw, block). Sums 3 rows at a time."""
    points, area = len(inputs), s.height * s.width
    cells, row = s.out_height * s.out_width, 3 * s.out_width
    plane, size = 3 * cells + len(lanes), 3 * len(block) * len(lanes)
    planes = np.zeros(s.channels * points * area + SLACK, np.float32)
    products = np.empty(points * size, np.float32)
    sums = np.empty(s.out_time * 3 * len(block) * plane, np.float32)
    blank = make_tile(block + block + block, lanes)
    for group in groups:
        for sample in range(s.batch):
            _transform_frames(s, inputs, x[_locate_input(s, sample, group, 0, 0) :], planes, lanes)
            for y in range(s.out_height):
                for column in range(0, row, len(lanes)):
                    tap = group * points * s.channels * s.kh * len(kw) * len(block)
                    for point in range(points):
                        a = b = c = make_tile(block, lanes)
                        for channel in range(s.channels):
                            at = (channel * points + point) * area + 3 * y * s.width + column
                            for _ in range(s.kh):
                                for dx in range(len(kw)):
                                    w = load_splat(a, weight, tap, 1)
                                    a = fma(w, load_tile(a, planes, at + dx, 0), a)
                                    b = fma(w, load_tile(a, planes, at + dx + s.width, 0), b)
                                    c = fma(w, load_tile(a, planes, at + dx + 2 * s.width, 0), c)
                                    tap += len(block)
                                at += s.width
                        store_tile(a, products, point * size, 3 * len(lanes))
                        store_tile(b, products, point * size + len(lanes), 3 * len(lanes))
                        store_tile(c, products, point * size + 2 * len(lanes), 3 * len(lanes))
                    for frame in range(s.out_time):
                        total = _combine_tiles(blank, outputs[frame], products, 0, len(lanes), size)
                        to = frame * 3 * len(block) * plane + y * row + column
                        store_tile(total, sums, to, plane)
            for frame in range(s.out_time):
                for k in range(len(block)):
                    at = _locate_output(s, sample, group, first + k, frame)
                    band = sums[3 * (frame * len(block) + k) * plane :]
                    _pool_band(band, plane, out[at : at + cells], argmax[at : at + cells])


@kernel
def _locate_windows(s: Shape, argmax: np.ndarray, at: int, offsets: np.ndarray) -> None:
    """Fill `offsets` with the input offset of each selected window of one output plane."""
    for y in range(s.out_height):
        for x in range(s.out_width):
            cell = np.uint64(y * s.out_width + x)
            position = np.uint32(argmax[np.uint64(at) + cell])
            down = np.uint32(position * 11) >> 5  # position // 3
            offsets[cell] = (3 * y + down) * s.width + 3 * x + position - 3 * down


@kernel
def _add_weight_gradient(
    groups: np.ndarray,
    s: Shape,
    x: np.ndarray,
    gradient: np.ndarray,
    argmax: np.ndarray,
    out: np.ndarray,
    kh: Constant,
    lanes: Constant,
) -> None:
    """`out` is (groups, kernels, channels, kt, kh, lanes), zeroed."""
    offsets = np.empty(s.out_height * s.out_width, np.int32)
    slab = len(kh) * len(lanes)
    blank = make_tile(kh, lanes)
    for group in groups:
        for sample in range(s.batch):
            for frame in range(s.out_time):
                for k in range(s.kernels):
                    at = _locate_output(s, sample, group, k, frame)
                    _locate_windows(s, argmax, at, offsets)
                    target = (group * s.kernels + k) * s.channels * s.kt * slab
                    for channel in range(s.channels):
                        for dt in range(s.kt):
                            origin = _locate_input(s, sample, group, channel, frame + dt)
                            total = load_tile(blank, out, target, len(lanes))
                            for cell in range(len(offsets)):
                                window = load_tile(blank, x, origin + offsets[cell], s.width)
                                total = fma(
                                    load_splat(blank, gradient, at + cell, 0), window, total
                                )
                            store_tile(total, out, target, len(lanes))
                            target += slab


@kernel
def _add_input_gradient(
    groups: np.ndarray,
    s: Shape,
    weight: np.ndarray,
    gradient: np.ndarray,
    argmax: np.ndarray,
    out: np.ndarray,
    kh: Constant,
    lanes: Constant,
) -> None:
    """`weight` is (groups, kernels, channels, kt, kh, lanes), padded with zeros."""
    offsets = np.empty(s.out_height * s.out_width, np.int32)
    slab, area = len(kh) * len(lanes), s.height * s.width
    size = s.channels * s.time * area
    sums = np.empty(size + SLACK, np.float32)  # Private, as stores run past a row's end too.
    blank = make_tile(kh, lanes)
    for group in groups:
        for sample in range(s.batch):
            sums[:] = 0
            for frame in range(s.out_time):
                for k in range(s.kernels):
                    at = _locate_output(s, sample, group, k, frame)
                    _locate_windows(s, argmax, at, offsets)
                    for cell in range(len(offsets)):
                        scale = load_splat(blank, gradient, at + cell, 0)
                        source = (group * s.kernels + k) * s.channels * s.kt * slab
                        for channel in range(s.channels):
                            for dt in range(s.kt):
                                to = (channel * s.time + frame + dt) * area + offsets[cell]
                                filters = load_tile(blank, weight, source, len(lanes))
                                total = fma(scale, filters, load_tile(blank, sums, to, s.width))
                                store_tile(total, sums, to, s.width)
                                source += slab
            target = out[_locate_input(s, sample, group, 0, 0) :]
            for i in range(size):
                target[i] = sums[i]


_get_pool = cache(ThreadPoolExecutor)


def _run_groups(function: Callable[..., None], threads: int, s: Shape, *arguments: Any) -> None:
    local, *others = np.array_split(np.arange(s.groups), min(threads, s.groups))
    futures = [_get_pool(threads).submit(function, chunk, s, *arguments) for chunk in others]
    function(local, s, *arguments)
    for future in futures:
        future.result()


def _to_constant(value: int) -> Constant:
    return (0,) * value


def _count_lanes(s: Shape) -> int:
    """Return the width of the narrowest vector that holds one row of a filter."""
    return 8 if s.kw <= 8 else 16


def pad_input(x: np.ndarray) -> np.ndarray:
    """Flatten `x` and append `SLACK` zeros."""
    return np.concatenate([x.reshape(-1), np.zeros(SLACK, np.float32)])


def convolve_and_pool(
    s: Shape, x: np.ndarray, weight: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pooled maps and each maximum's position. `x` comes from `pad_input`."""
    shape = (s.batch, s.groups * s.kernels, s.out_time, s.out_height, s.out_width)
    out, argmax = np.empty(shape, np.float32), np.empty(shape, np.uint8).reshape(-1)
    inputs, taps, outputs = build_winograd_transform(s.time, s.kt)
    mixed = taps @ weight.reshape(s.groups, s.kernels, s.channels, s.kt, -1)
    for block in np.array_split(np.arange(s.kernels), -(-s.kernels // (simd.REGISTERS // 4))):
        by_tap = mixed[:, block].transpose(0, 3, 2, 4, 1).ravel()
        arrays = x, by_tap, inputs, outputs, out.reshape(-1), argmax
        sizes = (block[0], _to_constant(len(block)), _to_constant(simd.LANES), _to_constant(s.kw))
        _run_groups(_convolve_groups, threads, s, *arrays, *sizes)
    return out, argmax


def compute_weight_gradient(
    s: Shape, x: np.ndarray, gradient: np.ndarray, argmax: np.ndarray, threads: int
) -> np.ndarray:
    """Return the filters' gradient, from the padded input `x` and the flat output `gradient`."""
    out = np.zeros((s.groups * s.kernels, s.channels, s.kt, s.kh, _count_lanes(s)), np.float32)
    sizes = _to_constant(s.kh), _to_constant(_count_lanes(s))
    _run_groups(_add_weight_gradient, threads, s, x, gradient, argmax, out.reshape(-1), *sizes)
    return np.ascontiguousarray(out[..., : s.kw])


def compute_input_gradient(
    s: Shape, weight: np.ndarray, gradient: np.ndarray, argmax: np.ndarray, threads: int
) -> np.ndarray:
    """Return the input's gradient, from the filters `weight` and the flat output `gradient`."""
    padded = np.zeros((*weight.shape[:-1], _count_lanes(s)), np.float32)
    padded[..., : s.kw] = weight
    out = np.empty((s.batch, s.groups * s.channels, s.time, s.height, s.width), np.float32)
    sizes = _to_constant(s.kh), _to_constant(_count_lanes(s))
    arrays = padded.reshape(-1), gradient, argmax, out.reshape(-1)
    _run_groups(_add_input_gradient, threads, s, *arrays, *sizes)
    return out


TILE = 7
"""Maximum number of outputs that share products. Rounding errors grow quickly with more."""


class WinogradTransform(NamedTuple):
    """`outputs @ ((inputs @ signal) * (taps @ filter))` is the filter's valid correlation."""

    inputs: np.ndarray
    taps: np.ndarray
    outputs: np.ndarray


def _build_vandermonde(points: int, terms: int) -> np.ndarray:
    """Return the matrix that evaluates a polynomial at evenly spaced projective `points`."""
    angles, degrees = np.pi * np.arange(points)[:, None] / points, np.arange(terms)
    return np.sin(angles) ** degrees * np.cos(angles) ** degrees[::-1]


@cache
def build_winograd_transform(length: int, taps: int) -> WinogradTransform:
    """Build Winograd's minimal filtering for a signal of `length`, tile by tile.

    With 3 `taps`, it computes 7 outputs from 9 products instead of 21.
    """
    count = length - taps + 1
    parts = []
    for tile in np.array_split(np.arange(count), -(-count // TILE)):
        points = len(tile) + taps - 1
        read = np.linalg.inv(_build_vandermonde(points, points)).T @ np.eye(points, length, tile[0])
        written = _build_vandermonde(points, len(tile)) @ np.eye(len(tile), count, tile[0])
        parts.append((read, _build_vandermonde(points, taps), written))
    inputs, filters, outputs = (np.vstack(m, dtype=np.float32) for m in zip(*parts, strict=True))
    return WinogradTransform(inputs, filters, np.ascontiguousarray(outputs.T))
