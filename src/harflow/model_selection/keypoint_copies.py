"""Detection of keypoints that were rounded, rescaled, shifted, mirrored or cut from others.

Each individual of a clip is a trajectory. A nearest-neighbour search over short windows proposes
two trajectories and a frame offset. They are copies if a scale and a shift for each axis map one
onto the other, up to the rounding error that their values' resolution explains.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harflow.core import Tracks
from harflow.utils.numerics import build_pooling_weights, sample_uniform_indices


@dataclass(frozen=True)
class KeypointCopyConfig:
    """The constants of the search for copies, and of their verification."""

    window_frames: int = 4
    """The length of an indexed window, and so of the shortest overlap that is found."""
    quantile_count: int = 6
    """A frame is described by this many quantiles of its joints on each axis."""
    query_range: tuple[int, int] = (4, 32)
    """The limits of the number of a trajectory's windows that are looked up."""
    frames_per_query: int = 100
    probed_cells: int = 4
    """The number of the index's cells in which each window is looked up."""
    max_compared_frames: int = 64
    """A longer overlap is verified on a uniform sample of its frames."""
    min_values: int = 64
    """An overlap with fewer coordinates is no evidence."""
    min_steps: int = 12
    """Nor is one whose movement amounts to fewer coordinates that are one rounding step off."""
    rounding_margin: float = 1.4
    """The factor on the maximum rounding error that allows for the error of the fitted map."""
    relative_tolerance: float = 0.01
    """An error of this fraction of the movement is tolerated at any resolution."""
    max_error_variance: float = 0.1
    """The limit of the error's variance, as a fraction of the variance of an axis."""
    min_movement_ratio: float = 4
    """The movement's variance exceeds this multiple of the noise's: still poses are no copies."""


CONFIG = KeypointCopyConfig()
BLOCK_SIZE = 4096
"""The number of frames or windows that are processed at once."""
QUERY_BLOCK_SIZE = 256


class Placement(NamedTuple):
    """The position of one individual of a clip among its copies, in visible frames."""

    clip: int
    clock: int
    """Equal for trajectories that are linked by copies."""
    start: int
    end: int
    is_mirrored: bool
    """Whether x is reversed, relative to the trajectory that defines `clock`."""


@dataclass(frozen=True, eq=False)
class _Trajectory:
    clip: int
    positions: np.ndarray
    """(frames, joints, 2). Depth is left out, because a copy may lack it."""
    frames: np.ndarray
    """The indices of the frames that show the individual."""

    def __len__(self) -> int:
        return len(self.frames)

    @cached_property
    def resolution(self) -> np.ndarray:
        """The (2,) smallest differences between values on each axis: the rounding step, if any."""
        sample = self.frames[:: len(self) // BLOCK_SIZE + 1]
        values = np.sort(self.positions[sample].reshape(-1, 2).T.copy())
        gaps = values[:, 1:] - values[:, :-1]
        is_gap = gaps > 1e-12 * np.abs(values[:, 1:])  # Not the error of double precision.
        return np.asarray(np.where(is_gap, gaps, np.inf).min(axis=1))


def locate_copies(clips: Sequence[Tracks | None]) -> list[Placement]:
    """Place the individuals of `clips` that are copies of each other on common clocks.

    Parameters
    ----------
    clips
        Each clip's keypoints, or None to skip the clip. The joints' names and order are ignored.

    Returns
    -------
    list of Placement
        One for each individual that has a copy. Two share frames where they overlap on one clock.
    """
    trajectories = list(_iter_trajectories(clips))
    if len({trajectory.clip for trajectory in trajectories}) < 2:
        return []
    with np.errstate(all="ignore"):
        clocks, starts, mirrored = _link_trajectories(trajectories)
    linked = np.flatnonzero(np.bincount(clocks)[clocks] > 1).tolist()
    ends = starts + [len(trajectory) for trajectory in trajectories]
    rows = list(zip(*(a.tolist() for a in (clocks, starts, ends, mirrored)), strict=True))
    return [Placement(trajectories[index].clip, *rows[index]) for index in linked]


def _iter_trajectories(clips: Sequence[Tracks | None]) -> Iterator[_Trajectory]:
    for index, tracks in enumerate(clips):
        for positions in () if tracks is None else tracks.positions[..., :2].swapaxes(0, 1):
            frames = np.flatnonzero(np.isfinite(positions[..., 0]).any(axis=1))
            if len(frames) >= CONFIG.window_frames:
                yield _Trajectory(index, positions, frames)


def _link_trajectories(trajectories: list[_Trajectory]) -> tuple[np.ndarray, ...]:
    """Return each trajectory's clock, its start on that clock, and whether it is mirrored.

    Each round links clocks to their nearest other clock, as in Borůvka's algorithm. So a clip's
    many copies do not hide each other, and data without copies takes one round.
    """
    index = _WindowIndex(trajectories)
    clocks = np.arange(len(trajectories))
    starts, mirrored = np.zeros_like(clocks), np.zeros(len(clocks), bool)
    active, rejected = np.ones(len(clocks), bool), set()
    while active.any():
        candidates = index.find_candidates(clocks, active)
        active = np.zeros(len(clocks), bool)
        for candidate in candidates:
            first, second, offset = candidate
            if clocks[first] == clocks[second] or candidate in rejected:
                continue
            scale = _fit_copy(trajectories[first], trajectories[second], offset)
            if scale is None:
                rejected.add(candidate)
                continue
            members = clocks == clocks[second]
            starts[members] += starts[first] + offset - starts[second]
            mirrored[members] ^= mirrored[first] ^ mirrored[second] ^ (scale[0] < 0)
            clocks[members], active[first] = clocks[first], True
        active = np.isin(clocks, clocks[active])
    return clocks, starts, mirrored


class _WindowIndex:
    """An inverted file of all windows, with cells around a sample of the query windows."""

    def __init__(self, trajectories: list[_Trajectory]) -> None:
        quantiles = np.concatenate([q for t in trajectories for q in _iter_quantiles(t)])
        lengths = np.array([len(trajectory) for trajectory in trajectories])
        owners = np.repeat(np.arange(len(lengths)), lengths)
        self.owners, self.quantiles = owners, quantiles
        self.resolutions = np.array([trajectory.resolution for trajectory in trajectories])
        self.frames = np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]
        self.remaining = lengths[owners] - self.frames
        moves = (quantiles[1:] != quantiles[:-1]).any(axis=(1, 2))
        is_moving = sliding_window_view(moves, CONFIG.window_frames - 1).any(axis=1)
        is_whole = self.remaining[: len(is_moving)] >= CONFIG.window_frames
        windows = np.flatnonzero(is_moving & is_whole)
        self.queries = _select_queries(windows, owners[windows])
        self.query_vectors = self._describe_windows(self.queries)
        self.cells = list(self._iter_cells(windows)) if len(windows) else []

    def _describe_windows(self, windows: np.ndarray) -> np.ndarray:
        """Return a vector for each of the `windows`, which are given by their first frame."""
        return _describe_frames(self.quantiles[windows[:, None] + range(CONFIG.window_frames)])[0]

    def _iter_cells(self, windows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the indices of the queries that probe a cell, and a block of its `windows`."""
        cell_count = min(len(self.queries), isqrt(CONFIG.probed_cells * len(self.queries)))
        centres = self.query_vectors[sample_uniform_indices(len(self.queries), cell_count)].T
        probes = np.argsort(-self.query_vectors @ centres, axis=1)[:, : CONFIG.probed_cells]
        blocks = np.split(windows, range(BLOCK_SIZE, len(windows), BLOCK_SIZE))
        cells = np.concatenate([(self._describe_windows(b) @ centres).argmax(1) for b in blocks])
        by_cell = np.split(windows[cells.argsort(kind="stable")], np.bincount(cells).cumsum()[:-1])
        for cell, members in enumerate(by_cell):
            queries = np.flatnonzero((probes == cell).any(axis=1))
            for first in range(0, len(members), BLOCK_SIZE):
                yield queries, members[first : first + BLOCK_SIZE]

    def find_candidates(self, clocks: np.ndarray, active: np.ndarray) -> list[tuple[int, int, int]]:
        """Match each query of the `active` trajectories with its nearest window on another clock.

        Returns
        -------
        list of (first, second, offset)
            Two trajectories, and the frame of `first` at which `second` starts; nearest first.
        """
        owners = self.owners[self.queries]
        best, matches = np.full(len(owners), -np.inf), np.zeros(len(owners), int)
        for queries, windows in self.cells:
            queries, vectors = queries[active[owners[queries]]], self._describe_windows(windows)
            for first in range(0, len(queries), QUERY_BLOCK_SIZE):
                rows = queries[first : first + QUERY_BLOCK_SIZE]
                similarity = self.query_vectors[rows] @ vectors.T
                similarity[clocks[owners[rows], None] == clocks[self.owners[windows]]] = -np.inf
                nearest = similarity.argmax(axis=1)
                scores = similarity[np.arange(len(rows)), nearest]
                improved = scores > best[rows]
                best[rows[improved]] = scores[improved]
                matches[rows[improved]] = windows[nearest[improved]]
        order = np.argsort(-best, kind="stable")[: np.isfinite(best).sum()]
        sources, targets = self.queries[order], matches[order]
        offsets = self.frames[sources] - self.frames[targets]
        candidates = np.c_[self.owners[sources], self.owners[targets], offsets]
        return list(map(tuple, candidates[self._filter_matches(sources, targets)].tolist()))

    def _filter_matches(self, *windows: np.ndarray) -> np.ndarray:
        """Return a mask of the pairs of `windows` whose overlap rounding may explain.

        It compares frames spread over each overlap, for all pairs at once.
        """
        before = np.minimum(*(self.frames[side] for side in windows))[:, None]
        after = np.minimum(*(self.remaining[side] for side in windows))[:, None]
        spread = np.arange(CONFIG.window_frames) * (before + after) // CONFIG.window_frames
        steps = (before + spread) % (before + after) - before
        vectors, variance = [], 0
        for side in windows:
            vector, deviations = _describe_frames(self.quantiles[side[:, None] + steps])
            vectors.append(vector)
            variance += np.square(self.resolutions[self.owners[side]] / deviations).mean(1) / 12
        tolerance = CONFIG.rounding_margin * np.sqrt(variance) + CONFIG.relative_tolerance / 2
        return np.asarray(np.linalg.norm(vectors[0] - vectors[1], axis=1) <= tolerance)


def _describe_frames(quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Describe (samples, frames, 2, quantiles) by what no scale, shift or reflection changes.

    Returns
    -------
    vectors
        (samples, features) of length 1.
    deviations
        (samples, 2): the standard deviation on each axis.
    """
    values = np.ascontiguousarray(quantiles.swapaxes(1, 2))
    values -= values.mean(axis=(2, 3), keepdims=True)
    lower, upper = np.split(values, 2, axis=3)
    # A reflection keeps the widths between opposite quantiles, and negates their centres.
    widths, centres = upper[..., ::-1] - lower, np.abs(upper[..., ::-1] + lower)
    size = CONFIG.window_frames * CONFIG.quantile_count
    vectors = np.concatenate([widths, centres], axis=3).reshape(-1, 2, size)
    norms = np.sqrt(2 * np.einsum("sai,sai->sa", vectors, vectors))
    vectors /= np.where(norms > 0, norms, 1)[..., None]
    return vectors.reshape(-1, 2 * size), norms / (2 * np.sqrt(size))


@cache
def _get_quantile_weights(joint_count: int) -> np.ndarray:
    return build_pooling_weights(joint_count, CONFIG.quantile_count).T


def _iter_quantiles(trajectory: _Trajectory) -> Iterator[np.ndarray]:
    """Yield blocks of (frames, 2, quantiles) smoothed quantiles of the joints' coordinates."""
    weights = _get_quantile_weights(trajectory.positions.shape[1])
    for first in range(0, len(trajectory), BLOCK_SIZE):
        positions = trajectory.positions[trajectory.frames[first : first + BLOCK_SIZE]]
        yield (_sort_coordinates(positions) @ weights).astype(np.float32)


def _sort_coordinates(positions: np.ndarray) -> np.ndarray:
    """Return (frames, 2, joints) sorted coordinates, with a missing one at its frame's mean."""
    values = positions.swapaxes(1, 2).copy()
    if not (visible := np.isfinite(values)).all():
        means = values.sum(axis=2, where=visible) / visible.sum(axis=2)
        values = np.where(visible, values, means[..., None])
    values.sort(axis=2)
    return values


def _select_queries(windows: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Sample each owner's `windows`. Two cuts that overlap do so at the first or last of one."""
    _, firsts, counts = np.unique(owners, return_index=True, return_counts=True)
    query_counts = np.clip(counts // CONFIG.frames_per_query, *CONFIG.query_range)[:, None]
    fractions = np.minimum(np.arange(CONFIG.query_range[1]) / (query_counts - 1), 1)
    return windows[np.unique(firsts[:, None] + (fractions * (counts[:, None] - 1)).astype(int))]


def _fit_copy(first: _Trajectory, second: _Trajectory, offset: int) -> np.ndarray | None:
    """Return the (2,) scales that map `first` from frame `offset` on to `second`, if any do."""
    start, end = max(0, offset), min(len(first), offset + len(second))
    count = min(end - start, CONFIG.max_compared_frames)
    frames = start + sample_uniform_indices(end - start, count)
    source = first.positions[first.frames[frames]]
    target = second.positions[second.frames[frames - offset]]
    value_counts = np.isfinite(source).sum(axis=(1, 2))
    # Rounding a confidence may hide or reveal a joint.
    comparable = value_counts == np.isfinite(target).sum(axis=(1, 2))
    if source.shape != target.shape or value_counts[comparable].sum() < CONFIG.min_values:
        return None
    source, source_deviation = _standardize_axes(source[comparable])
    target, target_deviation = _standardize_axes(target[comparable])
    steps = np.array([first.resolution / source_deviation, second.resolution / target_deviation])
    is_contained = end - start == min(len(first), len(second))
    signs = _match_standardized(source, target, steps, is_contained)
    return None if signs is None else signs * target_deviation / source_deviation


def _standardize_axes(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `positions` with mean 0 and variance 1 on each axis, and the (2,) deviations."""
    coordinates = positions[np.isfinite(positions[..., 0])].T.copy()
    deviation = coordinates.std(axis=1)
    return (positions - coordinates.mean(axis=1)) / deviation, deviation


def _match_standardized(
    source: np.ndarray, target: np.ndarray, steps: np.ndarray, is_contained: bool
) -> np.ndarray | None:
    """Return the (2,) signs of the axes under which `source` equals `target` up to rounding.

    Parameters
    ----------
    source, target
        (frames, joints, 2) standardized positions. Their joints may be in different orders.
    steps
        (2, 2) resolutions of `source` and of `target` on each axis, in standardized units.
    is_contained
        Whether the frames cover one trajectory entirely. Only then may rounding hide the movement:
        the ends of distinct takes are often nearly the same pose.
    """
    finer = steps.sum(axis=1).argmin()
    movement = _measure_movement((source, target)[finer])
    squared_step = np.square(steps[finer]).mean()
    if movement * np.isfinite(source).sum() < CONFIG.min_steps * squared_step:
        return None
    slack = CONFIG.relative_tolerance * np.sqrt(movement)
    tolerance = CONFIG.rounding_margin * steps.sum(axis=0) / 2 + slack
    ordered, reference = _sort_coordinates(source), _sort_coordinates(target)
    errors = np.abs([ordered - reference, ordered[..., ::-1] + reference]).max(axis=(1, 3))
    # A symmetric pose passes this test of the sorted coordinates with either sign.
    for signs in product(*(np.array([1, -1])[passed] for passed in (errors <= tolerance).T)):
        residuals = _compute_residuals(source * signs / tolerance, target / tolerance) * tolerance
        variance = np.square(residuals).mean(axis=(0, 1))
        expected = CONFIG.rounding_margin**2 * np.square(steps).sum(axis=0) / 12 + slack**2
        noise = variance.mean()
        if is_contained:
            noise = min(noise, squared_step / 6)
        is_rounding = (variance <= np.minimum(expected, CONFIG.max_error_variance)).all()
        if is_rounding and movement > CONFIG.min_movement_ratio * noise:
            return np.array(signs)
    return None


def _measure_movement(positions: np.ndarray) -> float:
    """Return the mean variance over time of the visible coordinates of `positions`."""
    visible = np.isfinite(positions)
    means = positions.sum(axis=0, where=visible) / visible.sum(axis=0)
    return float(np.square((positions - means)[visible]).mean())


def _compute_residuals(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return each joint of `target` minus the nearest of `source`; 0 where both are missing."""
    missing = 2 * np.abs(target).max(where=np.isfinite(target), initial=0)
    source, target = (np.where(np.isfinite(p), p, missing) for p in (source, target))
    columns, rows = (p.swapaxes(0, 1).reshape(p.shape[1], -1) for p in (source, target))
    nearest = (np.square(columns).sum(axis=1) - 2 * rows @ columns.T).argmin(axis=1)
    return np.asarray(target - source[:, nearest])
