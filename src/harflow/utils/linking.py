"""Identity linking: assign observations, in order of time, to existing or new identities."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby

import numpy as np

from harflow.core.errors import HarflowError
from harflow.utils.parallel import show_progress

MAX_PER_FRAME = 100
"""The maximum number of detections in one frame."""
MAX_TRACKLETS = 5000
"""The maximum number of track names in one recording."""
_GENERIC_STEMS = ("", "track", "trackid", "tracklet", "untracked", "id", "instance")
"""What trackers put before the number of a track."""
_SUBJECT_CODE = re.compile(r"(P|S|(?i:sub|subj|subject|participant|patient))[\W_]*[0-9]+")
_HEXADECIMAL_ID = re.compile(r"[0-9a-f-]{8,}", re.I)
type Assignment = Iterable[tuple[int, int]]
"""Matched (row, column) pairs of a cost matrix."""


@dataclass(frozen=True)
class LinkingConfig:
    """The thresholds for linking detections. Distances are in bounding box diagonals."""

    duplicate_distance: float = 0.05
    """Two detections in one frame are the same body up to this distance."""
    gate: float = 0.5
    """The maximum displacement between consecutive frames."""
    gate_growth: float = 0.05
    """The increase of the gate for each frame without a detection, up to `max_gate`."""
    max_gate: float = 1.5
    max_age: int = 150
    """The number of frames after its last detection at which an identity expires."""
    tracklet_gate: float = 0.75
    """The maximum displacement from the end of one tracklet to an immediate start of the next."""
    tracklet_speed: float = 2.0
    """The increase of that gate for each second between the tracklets."""
    max_tracklet_gate: float = 3.0
    """The limit of that gate in a recording that shows several individuals at once."""
    max_ambiguous_gap: float = 2.0
    """In such a recording, the seconds after which only the sole absent individual can return."""
    min_tracklet_frames: int = 10
    """A shorter tracklet may be a false detection, and is the last choice for a continuation."""


CONFIG = LinkingConfig()


def _solve_assignment(costs: np.ndarray) -> Assignment:
    """Return the minimum-cost matching. A single column avoids the slow import of scipy."""
    if costs.shape[1] == 1:
        return [(int(costs.argmin()), 0)]
    from scipy.optimize import linear_sum_assignment

    return zip(*linear_sum_assignment(costs), strict=True)


def link_observations[T](
    batches: Iterable[Sequence[T]],
    compute_costs: Callable[[list[list[T]], Sequence[T]], np.ndarray],
    max_cost: float | None = None,
    is_active: Callable[[T, T], bool] | None = None,
    initial_count: int = 0,
    solve: Callable[[np.ndarray], Assignment] = _solve_assignment,
) -> list[list[T]]:
    """Assign each observation to an existing identity, or start a new identity with it.

    Parameters
    ----------
    batches
        Non-empty groups of simultaneous observations, in order of time. An identity receives at
        most one observation of a batch.
    compute_costs
        Maps the active identities and a batch to the (identities, observations) cost matrix.
    max_cost
        The gate: a match is accepted only below this cost. None accepts all matches.
    is_active
        Maps an identity's last observation and a batch's first to whether the identity can still
        be continued. After one False it is never compared again, which bounds the cost matrix.
    initial_count
        The number of identities that exist, without observations, before the first batch. It
        cannot be combined with `is_active`.
    solve
        Maps a cost matrix to its matches. The default minimizes their total cost.

    Returns
    -------
    list of list
        The observations of each identity in order of time; identities in order of creation.
    """
    identities: list[list[T]] = [[] for _ in range(initial_count)]
    active = identities.copy()
    for batch in batches:
        if is_active:
            active = [identity for identity in active if is_active(identity[-1], batch[0])]
        unmatched = dict(enumerate(batch))
        if active:
            costs = compute_costs(active, batch)
            for row, column in solve(costs):
                if max_cost is None or costs[row, column] < max_cost:
                    active[row].append(unmatched.pop(column))
        created = [[observation] for observation in unmatched.values()]
        identities += created
        active += created
    return identities


def compute_pose_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the mean distance of the shared joints of poses, in bounding box diagonals.

    Parameters
    ----------
    first, second
        Broadcastable (..., joints, axes), with at least one joint in each pose. Poses that share
        no joint are compared by their centres.
    """
    lengths = np.linalg.norm(first - second, axis=-1)
    shared_counts = np.isfinite(lengths).sum(axis=-1)
    mean = np.nansum(lengths, axis=-1) / np.maximum(shared_counts, 1)
    if not shared_counts.all():
        centres = np.nanmean(first, axis=-2) - np.nanmean(second, axis=-2)
        mean = np.where(shared_counts > 0, mean, np.linalg.norm(centres, axis=-1))
    boxes = [np.fmax.reduce(poses, -2) - np.fmin.reduce(poses, -2) for poses in (first, second)]
    sizes = np.maximum(*(np.linalg.norm(box, axis=-1) for box in boxes))
    return np.asarray(mean / np.maximum(sizes, 1e-12))


def is_distinct_body(
    others: np.ndarray, pose: np.ndarray, min_distance: float = CONFIG.duplicate_distance
) -> bool:
    """Return whether `pose` is a different body from all `others` of its frame.

    Parameters
    ----------
    others, pose
        (detections, joints, axes) and (joints, axes). Only x and y are compared.
    min_distance
        The mean joint distance, in bounding box diagonals, above which bodies are distinct.

    Raises
    ------
    HarflowError
        If `others` holds `MAX_PER_FRAME` detections or more.
    """
    if len(others) >= MAX_PER_FRAME:
        raise HarflowError(f"over {MAX_PER_FRAME} rows have the same frame or time")
    return bool(compute_pose_distances(others[..., :2], pose[:, :2]).min() > min_distance)


def link_detections(poses: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Assign identities to detections that have none, by tracking bodies from frame to frame.

    Parameters
    ----------
    poses
        (detections, joints, axes). Only x and y are compared, since depth may be an estimate.
    frames
        (detections,) non-decreasing frame numbers.

    Returns
    -------
    ndarray
        (detections,) identity indices, by descending number of detections and then from left to
        right, so that they do not depend on the order of the tracker's rows.
    """
    poses = poses[..., :2]
    max_cost = 2 * CONFIG.max_gate

    def compute_costs(tracks: list[list[int]], rows: Sequence[int]) -> np.ndarray:
        last_rows = [track[-1] for track in tracks]
        gaps = frames[rows[0]] - frames[last_rows] - 1
        gates = np.minimum(CONFIG.gate + CONFIG.gate_growth * gaps, CONFIG.max_gate)[:, None]
        distances = compute_pose_distances(poses[last_rows][:, None], poses[rows])
        # Recently detected tracks cost less, so that a spurious detection cannot take over a track.
        return np.where(distances <= gates, distances + gates - CONFIG.gate, max_cost)

    def is_active(last_row: int, row: int) -> bool:
        return bool(frames[row] - frames[last_row] <= CONFIG.max_age)

    frame_rows = np.split(np.arange(len(poses)), np.flatnonzero(np.diff(frames)) + 1)
    batches = (rows.tolist() for rows in show_progress(frame_rows, "linking detections", "frame"))
    tracks = link_observations(batches, compute_costs, max_cost, is_active)
    first_x = np.nanmean(poses[[track[0] for track in tracks], :, 0], axis=1)
    counts = np.array([len(track) for track in tracks])
    identities = np.empty(len(poses), int)
    for rank, index in enumerate(np.lexsort((first_x, -counts))):
        identities[tracks[index]] = rank
    return identities


@lru_cache(MAX_TRACKLETS)
def _get_name_stem(name: str) -> str:
    """Return what identifies the individual in `name`; "" if a tracker generated all of it."""
    if _SUBJECT_CODE.fullmatch(name):
        return name
    stem = re.sub(r"[\W\d_]+", "", name).casefold()
    return "" if stem in _GENERIC_STEMS or _HEXADECIMAL_ID.fullmatch(name) else stem


def are_names_linkable(first: str, second: str) -> bool:
    """Return whether two track names can belong to one individual.

    They can if they differ only in a number (`mouse1`, `mouse7`), or if a tracker generated one of
    them (`3`, `track_3`). Proper names (`ana`, `ben`) and subject codes (`P01`, `P02`) cannot.
    """
    return len({_get_name_stem(first), _get_name_stem(second)} - {""}) <= 1


@dataclass
class _Tracklet:
    name: str
    rows: np.ndarray
    times: np.ndarray
    start: float
    end: float


@dataclass
class _Chain:
    """A summary of one individual's tracklets, so that a comparison need not visit them all."""

    name: str = ""
    """A name of the chain that no tracker generated, if it has one."""
    length: int = 0
    row_count: int = 0
    end: float = -math.inf
    recent: list[_Tracklet] = field(default_factory=list)
    """The tracklets that can overlap, or directly precede, one that starts later."""

    def update(self, tracklets: list[_Tracklet]) -> _Chain:
        """Include the `tracklets` that were appended since the last call."""
        for tracklet in tracklets[self.length :]:
            self.name = tracklet.name if _get_name_stem(tracklet.name) else self.name
            self.recent = [other for other in self.recent if other.end > tracklet.start]
            self.recent.append(tracklet)
            self.length, self.end = self.length + 1, max(self.end, tracklet.end)
            self.row_count += len(tracklet.rows)
        return self

    def find_previous_detection(self, time: float) -> tuple[float, int]:
        """Return the time and row of the last detection at or before `time`."""
        indices = [(t, np.searchsorted(t.times, time, "right") - 1) for t in self.recent]
        return max((float(t.times[index]), int(t.rows[index])) for t, index in indices)

    def can_include(self, tracklet: _Tracklet) -> bool:
        """Return whether `tracklet` has a compatible name and no frame in common with the chain."""
        overlapping = (other for other in self.recent if other.end >= tracklet.start)
        return are_names_linkable(self.name, tracklet.name) and not any(
            _have_common_time(other.times, tracklet.times) for other in overlapping
        )


def _have_common_time(first: np.ndarray, second: np.ndarray) -> bool:
    return bool((first[np.searchsorted(first, second).clip(max=len(first) - 1)] == second).any())


def link_tracklets(
    poses: np.ndarray, times: np.ndarray, rows_by_name: Mapping[str, np.ndarray]
) -> list[list[str]]:
    """Group the track names that a tracker gave to the same individual.

    A tracklet continues the nearest individual with which it shares no frame, within a gate that
    grows with the gap. See `LinkingConfig` and `are_names_linkable`.

    Parameters
    ----------
    poses
        (detections, joints, axes). Only x and y are compared.
    times
        (detections,) seconds, equal within a frame.
    rows_by_name
        The indices of each name's detections: at least one, in order of time.

    Returns
    -------
    list of list of str
        The names of each individual, in order of their first detection.

    Raises
    ------
    HarflowError
        If there are over `MAX_TRACKLETS` names.
    """
    if len(rows_by_name) > MAX_TRACKLETS:
        limit = f"the limit is {MAX_TRACKLETS:,}; split the recording"
        raise HarflowError(f"{len(rows_by_name):,} track names, and {limit}")
    tracklets = [
        _Tracklet(name, rows, times[rows], float(times[rows[0]]), float(times[rows[-1]]))
        for name, rows in rows_by_name.items()
    ]
    long_times = [t.times for t in tracklets if len(t.rows) >= CONFIG.min_tracklet_frames]
    all_times = np.concatenate(long_times or [t.times for t in tracklets])
    is_shared_scene = len(np.unique(all_times)) < len(all_times)
    max_gate = CONFIG.max_tracklet_gate if is_shared_scene else math.inf
    summaries: dict[str, _Chain] = {}
    max_cost = 2.0

    def compute_cost(chain: _Chain, tracklet: _Tracklet, max_gap: float) -> float:
        time, row = chain.find_previous_detection(tracklet.start)
        if not 0 < (gap := tracklet.start - time) <= max_gap or not chain.can_include(tracklet):
            return max_cost
        distance = float(compute_pose_distances(poses[row, :, :2], poses[tracklet.rows[0], :, :2]))
        if distance > min(CONFIG.tracklet_gate + CONFIG.tracklet_speed * gap, max_gate):
            return max_cost
        return distance / (1 + distance) + (chain.row_count < CONFIG.min_tracklet_frames)

    def compute_costs(identities: list[list[_Tracklet]], batch: Sequence[_Tracklet]) -> np.ndarray:
        for identity in identities:
            if identity[0].name not in summaries:
                summaries[identity[0].name] = _Chain()
        chains = [summaries[identity[0].name].update(identity) for identity in identities]
        start = batch[0].start
        absent = [c for c in chains if c.end < start and c.row_count >= CONFIG.min_tracklet_frames]
        costs = np.full((len(chains), len(batch)), max_cost)
        for index, chain in enumerate(chains):
            is_unambiguous = not is_shared_scene or (len(absent) == 1 and absent[0] is chain)
            max_gap = math.inf if is_unambiguous else CONFIG.max_ambiguous_gap
            if start - chain.end <= max_gap:
                costs[index] = [compute_cost(chain, tracklet, max_gap) for tracklet in batch]
        return costs

    tracklets.sort(key=lambda tracklet: tracklet.start)
    batches = (list(batch) for _, batch in groupby(tracklets, lambda tracklet: tracklet.start))
    identities = link_observations(batches, compute_costs, max_cost)
    return [[tracklet.name for tracklet in identity] for identity in identities]
