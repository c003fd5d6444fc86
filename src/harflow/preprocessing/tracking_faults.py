"""Detect the steps of a recording in which joints are missing, frozen or noise.

A fault is a run of steps in which a group of one individual's joints fails a test. It counts if it
lasts longer than a limit, which is relaxed for whatever is normal in the training recordings.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from harflow.core import Arrays, Interval, Tracks
from harflow.preprocessing.anatomy import SIDES
from harflow.preprocessing.geometry import compute_length
from harflow.preprocessing.imputation import is_visible
from harflow.preprocessing.normalization import SkeletonNormalizer, format_joint_list
from harflow.preprocessing.resampling import BLOCK_SIZE, Steps
from harflow.utils.numerics import sample_uniform_indices

MISSING, FROZEN, NOISE = range(3)
"""The kinds of fault, which index the first axis of masks and limits."""
ALL_JOINTS, BODY, FIRST_PART = range(3)
"""Indices of joint groups. The limbs follow from `FIRST_PART`, and then the single joints."""
LIMB_JOINTS = {"arm": ("elbow", "wrist"), "leg": ("knee", "ankle")}


@dataclass(frozen=True)
class FaultConfig:
    """The tests for faults, and the limits on their durations. Lengths are in body radii."""

    min_seconds: float = 2.0
    """The lowest limit for a body or a limb."""
    min_joint_seconds: float = 5.0
    """The lowest limit for a single joint."""
    default_seconds: float = 10.0
    """The limit for a body or a limb in a model file without limits. It ignores single joints."""
    margin: float = 2.0
    """A limit is this multiple of the duration that is normal in the training recordings."""
    normal_fraction: float = 0.25
    """A duration is normal if more than this fraction of the recordings, and two, reach it."""
    optional_fraction: float = 0.25
    """A limb or joint that normally fails a test for this fraction of the time has no limit."""
    permanent_fraction: float = 0.9
    """The same for a body. A run over this fraction of a recording exceeds any finite limit."""
    min_label_runs: int = 3
    """Runs are part of a behaviour if they cover most events of a label, and are this many."""
    tolerance_range: tuple[float, float] = (1e-5, 1.5e-3)
    """The bounds of the displacement up to which a body is frozen."""
    part_ratio: float = 0.05
    """The tolerance of a limb or joint, relative to a body's: a planted foot hardly moves."""
    rest_quantile: float = 0.05
    rest_ratio: float = 0.25
    """The tolerance is this fraction of that quantile of the training bodies' displacements."""
    quantized_seconds: float = 30.0
    """The lowest limit for a frozen body whose coordinates are rounded beyond their jitter."""
    noise_level: float = 0.5
    """The irregular displacement per step above which a joint is noise. Random points have 1.2."""
    window: float = 1.0
    """Seconds: the lag of the test for drift, and the window of the majority vote on noise."""


CONFIG = FaultConfig()


@dataclass(frozen=True)
class Fault:
    """A run of steps that exceeds its limit."""

    start: int
    stop: int
    kind: int
    group: int
    individual: str


class JointGroups:
    """A model's required joints in groups: all, the body as a whole, each limb and each joint."""

    def __init__(self, normalizer: SkeletonNormalizer) -> None:
        joints = normalizer.required_joints
        self.indices = [normalizer.layout.joints.index(joint) for joint in joints]
        self.min_visible = min(normalizer.min_visible_joints, len(joints))
        self.limbs = {
            f"{side} {limb}": [joints.index(f"{side}_{name}") for name in names]
            for limb, names in LIMB_JOINTS.items()
            for side in SIDES
            if all(f"{side}_{name}" in joints for name in names)
        }
        self.names = ["", "", *self.limbs, *joints]
        self.first_joint = FIRST_PART + len(self.limbs)

    def reduce_mask(self, mask: np.ndarray, body: np.ndarray) -> np.ndarray:
        """Return (groups, steps) from a (steps, joints) `mask` and the row of `BODY`."""
        limbs = [mask[:, joints].all(axis=1) for joints in self.limbs.values()]
        return np.vstack([mask.all(axis=1), body, *limbs, mask.T])

    def format_names(self, groups: set[int]) -> str:
        """Return the names of limbs and joints, such as "legs, left_wrist"."""
        names = [self.names[group] for group in sorted(groups)]
        for limb, joints in self.limbs.items():
            if limb in names:
                members = {self.names[self.first_joint + joint] for joint in joints}
                names = [name for name in names if name not in members]
        for limb in LIMB_JOINTS:
            if f"left {limb}" in names and f"right {limb}" in names:
                names.remove(f"right {limb}")
                names[names.index(f"left {limb}")] = f"{limb}s"
        return format_joint_list(names)


def fit_fault_limits(
    recordings: Sequence[Steps],
    timelines: Sequence[Sequence[Interval]],
    normalizer: SkeletonNormalizer,
) -> Arrays:
    """Learn what is normal for the tracker and the behaviours of the training recordings.

    Parameters
    ----------
    recordings
        At least one resampled recording. A minority may have faults.
    timelines
        Their events.
    normalizer
        The conventions that `recordings` were converted to.

    Returns
    -------
    Arrays
        `tolerance` in body radii, and `seconds`, the (kinds, groups) limits.
    """
    groups = JointGroups(normalizer)
    rank = min(max(int(CONFIG.normal_fraction * len(recordings)), 1), len(recordings) - 1)
    rest_level = sorted(_measure_rest_level(steps, groups) for steps in recordings)[rank]
    tolerance = float(np.clip(CONFIG.rest_ratio * rest_level, *CONFIG.tolerance_range))
    durations, event_runs = [], []
    for steps, events in zip(recordings, timelines, strict=True):
        masks = np.stack(list(_compute_masks(steps, groups, tolerance)), axis=2)
        durations.append(_measure_longest_runs(masks, steps, is_only=len(recordings) == 1))
        event_runs.append(_find_event_runs(masks, steps, events))
    normal = np.sort(durations, axis=0)[-1 - rank]
    labels = np.array([event.label for events in timelines for event in events])
    normal = np.maximum(normal, _measure_behaviour_runs(np.concatenate(event_runs), labels))
    seconds = np.maximum(CONFIG.margin * normal, CONFIG.min_seconds)
    seconds[:, groups.first_joint :] = seconds[:, groups.first_joint :].clip(
        CONFIG.min_joint_seconds
    )
    seconds[:, np.isinf(seconds[MISSING]) & (np.arange(len(groups.names)) >= FIRST_PART)] = np.inf
    return {"tolerance": np.array(tolerance), "seconds": seconds}


def build_default_limits(normalizer: SkeletonNormalizer) -> Arrays:
    """Return lenient limits, shaped as by `fit_fault_limits`, for a model file without any."""
    groups = JointGroups(normalizer)
    seconds = np.full((3, len(groups.names)), CONFIG.default_seconds)
    seconds[:, groups.first_joint :] = np.inf
    seconds[MISSING, BODY] = 6 * CONFIG.default_seconds
    if normalizer.allows_single:
        seconds[MISSING] = np.inf
    return {"tolerance": np.array(10 * CONFIG.tolerance_range[0]), "seconds": seconds}


def detect_faults(
    steps: Steps, normalizer: SkeletonNormalizer, limits: Arrays, tracks: Tracks
) -> list[Interval]:
    """Find the time in which the joints that a model requires are missing, frozen or noise.

    Parameters
    ----------
    steps, normalizer
        A resampled recording, and the conventions that it was converted to.
    limits
        From `fit_fault_limits` or `build_default_limits`.
    tracks
        The frames that `steps` was resampled from, which show how the coordinates are rounded.

    Returns
    -------
    list of Interval
        Sorted and disjoint, each labelled with its reason.
    """
    groups, seconds = JointGroups(normalizer), limits["seconds"].copy()
    if _is_quantized(tracks):
        seconds[FROZEN, :FIRST_PART] = seconds[FROZEN, :FIRST_PART].clip(CONFIG.quantized_seconds)
        seconds[FROZEN, FIRST_PART:] = np.inf
    permanent = CONFIG.permanent_fraction * np.diff(steps.borders)[steps.tracked].sum()
    seconds = np.where(np.isfinite(seconds), np.minimum(seconds, permanent), np.inf)
    padding = _count_window_steps(steps) // 3
    faults = []
    all_masks = _compute_masks(steps, groups, float(limits["tolerance"]))
    for individual, masks in zip(steps.individuals, all_masks, strict=True):
        for kind, group in np.argwhere(masks.any(axis=2)).tolist():
            runs, durations = _measure_runs(masks[kind, group], steps)
            runs = runs[durations > seconds[kind, group]]
            if kind != MISSING:  # The jump into and out of such a run is part of the fault.
                runs = (runs + np.array([-padding, padding])).clip(0, len(steps))
            faults += [Fault(start, stop, kind, group, individual) for start, stop in runs.tolist()]
    return _label_faults(faults, steps, groups)


def find_runs(mask: np.ndarray) -> np.ndarray:
    """Return the (runs, 2) start and stop indices of the runs of True in a 1D `mask`."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _measure_runs(mask: np.ndarray, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    """Return the runs of `mask`, continued across untracked steps, and their tracked seconds."""
    indices = np.flatnonzero(steps.tracked)
    elapsed = np.append(0, np.diff(steps.borders)[indices].cumsum())
    starts, stops = find_runs(mask[indices]).T
    runs = np.stack([indices[starts], indices[stops - 1] + 1], axis=1)
    return runs, elapsed[stops] - elapsed[starts]


def _label_faults(faults: list[Fault], steps: Steps, groups: JointGroups) -> list[Interval]:
    """Merge overlapping `faults` into intervals, each with the reason of its longest fault."""
    clusters: list[list[Fault]] = []
    stop = -1
    for fault in sorted(faults, key=lambda fault: fault.start):
        if fault.start >= stop:
            clusters.append([])
        clusters[-1].append(fault)
        stop = max(stop, fault.stop)
    intervals = []
    for cluster in clusters:
        start, stop = cluster[0].start, max(fault.stop for fault in cluster)
        reason = _format_reason(cluster, groups, is_pair=len(steps.individuals) > 1)
        intervals.append(Interval(float(steps.borders[start]), float(steps.borders[stop]), reason))
    return intervals


def _format_reason(faults: list[Fault], groups: JointGroups, is_pair: bool) -> str:
    """Describe the largest group of joints among the `faults` that are about the longest."""
    max_length = max(fault.stop - fault.start for fault in faults)
    faults = [fault for fault in faults if 2 * (fault.stop - fault.start) > max_length]
    main = min(faults, key=lambda fault: (min(fault.group, FIRST_PART), fault.kind))
    faults = [fault for fault in faults if fault.kind == main.kind]
    if main.group >= FIRST_PART:
        names = groups.format_names({fault.group for fault in faults})
        reason = f"{('missing', 'frozen', 'noisy')[main.kind]} joints: {names}"
    else:
        faults = [fault for fault in faults if fault.group < FIRST_PART]
        missing = "no detection" if main.group == ALL_JOINTS else "too few joints"
        reason = (missing, "frozen tracker", "noise")[main.kind]
    if is_pair and len({fault.individual for fault in faults}) == 1:
        return f"{reason} for {main.individual!r}"
    return reason


def _compute_masks(steps: Steps, groups: JointGroups, tolerance: float) -> Iterator[np.ndarray]:
    """Yield for each individual the (kinds, groups, steps) mask of the failed tests."""
    window = _count_window_steps(steps)
    for individual in range(len(steps.individuals)):
        positions = steps.positions[:, individual, groups.indices]
        visible = is_visible(positions)
        counts = visible.sum(axis=1)
        offsets, radii = _split_positions(positions, counts)
        missing = groups.reduce_mask(~visible, counts < groups.min_visible)
        frozen = _test_frozen(positions, radii, groups, tolerance, window)
        noise = _test_noise(offsets, radii, groups, window)
        yield np.stack([missing, frozen, noise]) & steps.tracked


def _test_frozen(
    positions: np.ndarray, radii: np.ndarray, groups: JointGroups, tolerance: float, lag: int
) -> np.ndarray:
    """Return (groups, steps): whether joints move at most `tolerance` times the median radius."""
    visible, displacements = is_visible(positions), _measure_displacements(positions, lag)
    rounding = 4 * np.finfo(np.float32).eps * np.abs(positions[visible]).max(initial=0)
    limit = tolerance * _get_median_radius(radii)
    still = displacements <= max(limit, rounding)
    is_body_still = still.any(axis=1) & (still | np.isnan(displacements)).all(axis=1)
    return groups.reduce_mask(
        displacements <= max(CONFIG.part_ratio * limit, rounding), is_body_still
    )


def _test_noise(
    offsets: np.ndarray, radii: np.ndarray, groups: JointGroups, half_width: int
) -> np.ndarray:
    """Return (groups, steps): whether joints jump irregularly in most steps within `half_width`."""
    # The second difference of white noise is √3 times its first; of a movement, it is less.
    irregularity = np.full(offsets.shape[:2], np.nan, np.float32)
    irregularity[1:-1] = compute_length(np.diff(offsets, 2, axis=0)) / np.sqrt(3)
    has_shape = (is_visible(offsets).sum(axis=1) >= 3) & (radii > 0)
    testable = np.isfinite(irregularity) & has_shape[:, None]
    erratic = testable & (irregularity > CONFIG.noise_level * radii[:, None])
    votes = groups.reduce_mask(erratic, 2 * erratic.sum(axis=1) > testable.sum(axis=1))
    return _filter_majority(votes, groups.reduce_mask(testable, testable.any(axis=1)), half_width)


def _filter_majority(votes: np.ndarray, voters: np.ndarray, half_width: int) -> np.ndarray:
    """Return the majority of the (rows, steps) `voters` within `half_width` steps of each step.

    Steps without any are True if the nearest steps with voters, before and after them, are.
    """
    voter_counts = _count_in_windows(voters, half_width)
    majority = 2 * _count_in_windows(votes, half_width) > voter_counts
    for row in np.flatnonzero(majority.any(axis=1)):
        indices = np.flatnonzero(voter_counts[row])
        majority[row] = (
            np.interp(np.arange(votes.shape[1]), indices, majority[row, indices], 0, 0) == 1
        )
    return np.asarray(majority)


def _count_window_steps(steps: Steps) -> int:
    return max(round(CONFIG.window / float(np.median(np.diff(steps.borders)))), 2)


def _count_in_windows(mask: np.ndarray, half_width: int) -> np.ndarray:
    """Count the True values of (rows, steps) `mask` within `half_width` steps of each step."""
    sums = np.pad(mask, ((0, 0), (half_width + 1, half_width))).cumsum(axis=1, dtype=np.int32)
    return sums[:, 2 * half_width + 1 :] - sums[:, : -2 * half_width - 1]


def _split_positions(positions: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets from each step's median joint, and their (steps,) median length."""
    medians = np.arange(len(positions)), counts // 2  # NaN sorts last.
    offsets = positions - np.sort(positions, axis=1)[medians][:, None]
    return offsets, np.sort(compute_length(offsets), axis=1)[medians]


def _get_median_radius(radii: np.ndarray) -> float:
    return float(np.median(radii[radii > 0])) if (radii > 0).any() else 0.0


def _measure_displacements(positions: np.ndarray, lag: int) -> np.ndarray:
    """Return (steps, joints): the larger of the change in one step and the drift in `lag` steps."""
    change, drift = np.full((2, *positions.shape[:2]), np.nan, np.float32)
    change[1:] = compute_length(np.diff(positions, axis=0))
    change[:-1] = np.where(np.isnan(change[:-1]), change[1:], change[:-1])
    drift[lag:] = lagged = compute_length(positions[lag:] - positions[:-lag])
    drift[:-lag] = np.fmin(drift[:-lag], lagged)
    return np.fmax(change, drift)


def _measure_rest_level(steps: Steps, groups: JointGroups) -> float:
    """Return a low quantile of the bodies' largest joint displacement, in body radii."""
    levels = [np.inf]
    for individual in range(len(steps.individuals)):
        positions = steps.positions[:, individual, groups.indices]
        _, radii = _split_positions(positions, is_visible(positions).sum(axis=1))
        largest = np.fmax.reduce(_measure_displacements(positions, _count_window_steps(steps)), 1)
        largest = largest / (_get_median_radius(radii) or np.nan)
        if len(moving := largest[largest > CONFIG.tolerance_range[0]]):
            levels.append(float(np.quantile(moving, CONFIG.rest_quantile)))
    return min(levels)


def _is_quantized(tracks: Tracks) -> bool:
    """Return whether coordinates are rounded so coarsely that a resting body repeats its pose.

    Such a body often changes only a few coordinates, each by a whole unit of the rounding.
    """
    indices = sample_uniform_indices(len(tracks) - 1, min(len(tracks) - 1, BLOCK_SIZE))
    poses = tracks.positions[indices].reshape(-1, *tracks.positions.shape[2:])
    changes = np.abs(tracks.positions[indices + 1].reshape(poses.shape) - poses)
    if not (changed := changes > 0).any():
        return False
    _, radii = _split_positions(poses, is_visible(poses).sum(axis=1))
    if changes[changed].min() <= CONFIG.tolerance_range[1] * _get_median_radius(radii):
        return False
    counts, totals = changed.sum(axis=(1, 2)), np.isfinite(changes).sum(axis=(1, 2))
    return bool((counts <= np.maximum(totals / 4, 1))[counts > 0].mean() > 0.1)


def _measure_longest_runs(masks: np.ndarray, steps: Steps, is_only: bool) -> np.ndarray:
    """Return the (kinds, groups) seconds of the longest runs; infinity if they are permanent.

    `masks` is (kinds, groups, individuals, steps). If the recording `is_only` one in training, its
    longest run may be a fault, and the second longest is returned.
    """
    seconds = np.zeros(masks.shape[:2])
    for kind, group in np.argwhere(masks.any(axis=(2, 3))).tolist():
        durations = np.sort(
            np.hstack([0, *(_measure_runs(m, steps)[1] for m in masks[kind, group])])
        )
        seconds[kind, group] = durations[-2 if is_only else -1]
    fractions = masks.sum(axis=3).max(axis=2) / steps.tracked.sum()
    optional = fractions > CONFIG.permanent_fraction
    if not is_only:
        optional[:, FIRST_PART:] = fractions[:, FIRST_PART:] > CONFIG.optional_fraction
    return np.where(optional, np.inf, seconds)


def _find_event_runs(masks: np.ndarray, steps: Steps, events: Sequence[Interval]) -> np.ndarray:
    """Return the (events, kinds, groups) seconds of a run at each event's middle that spans half.

    The value is 0 without such a run. A run that covers several events counts only for the first.
    """
    seconds = np.zeros((len(events), *masks.shape[:2]))
    starts, ends = np.array([(event.start, event.end) for event in events]).reshape(-1, 2).T
    for kind, group, individual in np.argwhere(masks.any(axis=3)).tolist():
        runs = steps.borders[find_runs(masks[kind, group, individual])]
        indices = np.searchsorted(runs[:, 0], (starts + ends) / 2).clip(1) - 1
        overlaps = np.minimum(runs[indices, 1], ends) - np.maximum(runs[indices, 0], starts)
        covered = np.flatnonzero(2 * overlaps > ends - starts)
        run_indices, firsts = np.unique(indices[covered], return_index=True)
        seconds[covered[firsts], kind, group] = np.diff(runs[run_indices])[:, 0]
    return seconds


def _measure_behaviour_runs(event_runs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the (kinds, groups) seconds of the longest runs that are typical of some label."""
    seconds = np.zeros(event_runs.shape[1:])
    for label in np.unique(labels):
        runs = event_runs[labels == label]
        counts = (runs > 0).sum(axis=0)
        is_typical = (counts >= CONFIG.min_label_runs) & (2 * counts > len(runs))
        seconds = np.maximum(seconds, runs.max(axis=0) * is_typical)
    return seconds
