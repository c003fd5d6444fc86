"""Assign detections to frames, and frames to times."""

from itertools import groupby

import numpy as np

from harflow.core import HarflowError
from harflow.io.keypoints.detections import CONFIG, Detections
from harflow.io.tables.cells import SECONDS_PER_UNIT
from harflow.utils.linking import are_names_linkable, compute_pose_distances, is_distinct_body


def infer_frames_from_coarse_times(data: Detections, visible: np.ndarray) -> None:
    """Number the frames if one body's rows share times because the clock has few digits."""
    if data.frames is not None or data.times is None or len(set(data.individuals or ())) > 1:
        return
    steps, poses = np.diff(data.times), data.positions
    ties = np.flatnonzero((steps == 0) & visible[1:] & visible[:-1])[:100]
    if not (steps >= 0).all() or not len(ties):
        return
    distinct = [is_distinct_body(poses[[i]], poses[i + 1], CONFIG.max_frame_motion) for i in ties]
    if np.mean(distinct) < CONFIG.min_distinct_fraction:
        changed = (np.nan_to_num(poses[1:] - poses[:-1]) != 0).any(axis=(1, 2))
        data.frames = np.cumsum([0, *((steps > 0) | changed)])


def index_frames(data: Detections, visible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted unique frame numbers or times, and each row's index into them."""
    keys = _number_rows(data, visible) if data.keys is None else data.keys
    if not np.isfinite(keys).all():
        key = "time" if data.frames is None else "frame number"
        raise HarflowError(f"row {np.argmin(np.isfinite(keys)) + 1} under the header has no {key}")
    if data.frame_count:
        return np.arange(data.frame_count), keys
    return np.unique(keys, return_inverse=True)


def _number_rows(data: Detections, visible: np.ndarray) -> np.ndarray:
    """Return frame numbers for rows that have none: each individual's rows are consecutive."""
    names = np.array(data.get_names())
    keys = np.arange(len(names), dtype=float)
    # The empty rows of a sole individual need no name.
    if len(set(names[visible | (names != "")])) > 1 and not _is_renamed(data, names, visible):
        for name in set(names):
            keys[names == name] = np.arange((names == name).sum())
    return keys


def _is_renamed(data: Detections, names: np.ndarray, visible: np.ndarray) -> bool:
    """Return whether each name has one block of rows, which continues the previous block's body."""
    rows = np.flatnonzero(visible)
    blocks = [(name, len(list(group))) for name, group in groupby(names[rows].tolist())]
    if data.has_subject_names or len(blocks) < 2 or len(blocks) > len(dict(blocks)):
        return False
    if len(blocks) == 2 and blocks[0][1] == blocks[1][1]:  # A pair, sorted by individual.
        return False
    starts = np.cumsum([length for _, length in blocks[:-1]])
    distances = compute_pose_distances(*data.positions[rows[[starts - 1, starts]], :, :2])
    is_linkable = all(are_names_linkable(blocks[0][0], name) for name, _ in blocks)
    return is_linkable and bool((distances < CONFIG.max_frame_motion).all())


def _infer_time_unit(data: Detections, step: float, fps: float | None) -> str:
    """Return the unit of the times of `data`, which increase by `step` and state no unit."""
    assert data.times is not None
    if unix_unit := _find_unix_time_unit(data.times):
        return unix_unit
    if step <= CONFIG.max_frame_seconds:
        return "s"
    for unit in ("s", "ms", "us", "ns"):
        if fps and abs(np.log2(step * SECONDS_PER_UNIT[unit] * fps)) < 1:
            return unit
    if step < CONFIG.min_frame_milliseconds:
        title = data.unitless_time
        raise HarflowError(
            f"column {title!r} increases by {step:g} per frame, which is {1 / step:.4g} fps in "
            f"seconds and {1000 / step:.4g} fps in milliseconds; add the unit to its title: "
            f"`{title} (s)`, `{title} (ms)` or `{title} (frames)`"
        )
    limit = CONFIG.max_frame_seconds
    return next((unit for unit in ("ms", "us") if step * SECONDS_PER_UNIT[unit] <= limit), "ns")


def _find_unix_time_unit(times: np.ndarray) -> str | None:
    """Return the unit in which `times` are Unix times between 2001 and 2096, if there is one."""
    latest = np.nanmax(times)
    units = ("s", "ms", "us", "ns")
    return next((unit for unit in units if 1e9 < latest * SECONDS_PER_UNIT[unit] < 4e9), None)


def convert_to_seconds(times: np.ndarray, unit: str) -> np.ndarray:
    """Convert `times` from `unit` to seconds. Dates are counted from the first frame."""
    first = np.nanmin(times)
    origin = first if first * SECONDS_PER_UNIT[unit] > CONFIG.min_date_seconds else 0
    return np.asarray((times - origin) / round(1 / SECONDS_PER_UNIT[unit], 12))


def compute_frame_times(
    data: Detections, frame_indices: np.ndarray, frames: np.ndarray, fps: float | None
) -> np.ndarray | None:
    """Return each frame's time: from the file's times, else from its rate, else from `fps`."""
    numbers = np.arange(len(frames)) if data.frames is None else frames
    file_fps, result = data.fps, None
    if data.times is not None:
        times = np.full(len(frames), np.nan)
        np.fmin.at(times, frame_indices, data.times)
        if title := data.unitless_time:
            counts_frames = np.array_equal(times - times[0], numbers - numbers[0])
            if counts_frames and not _find_unix_time_unit(times):
                if rate := file_fps or fps:
                    return convert_to_seconds(times / rate, "s")
                data.notes.append(f"{title!r} counts frames; if not, title it `{title} (s)`")
                return None
            step = float(np.median(np.diff(np.unique(data.times[np.isfinite(data.times)]))))
            if (unit := _infer_time_unit(data, step, file_fps or fps)) != "s":
                data.notes.append(
                    f"{title!r} increases by {step:g} per frame, so it is read as {unit}"
                )
            times = convert_to_seconds(times, unit)
        finite = np.flatnonzero(np.isfinite(times))
        latest = np.maximum.accumulate(times[finite])
        if (times[finite] < latest).sum() > max(len(finite) * CONFIG.max_decreasing_fraction, 2):
            frame = numbers[finite[np.argmax(times[finite] < latest)]]
            raise HarflowError(f"times must increase with frames, but decrease at frame {frame:g}")
        # A clock with few digits is constant between its ticks, so interpolate between them.
        ticks = finite[np.diff(latest, prepend=-np.inf) > 0]
        if len(ticks) >= 2:
            file_fps = (numbers[ticks[-1]] - numbers[ticks[0]]) / np.ptp(times[ticks])
            outside = numbers - np.clip(numbers, numbers[ticks[0]], numbers[ticks[-1]])
            result = np.interp(numbers, numbers[ticks], times[ticks]) + outside / file_fps
    if fps and file_fps and abs(fps / file_fps - 1) > CONFIG.fps_tolerance:
        data.notes.append(f"the file's own {file_fps:.4g} fps is used, and not the given {fps:g}")
    rate = file_fps or fps or data.default_fps
    return numbers / rate if result is None and rate else result
