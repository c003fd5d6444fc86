"""Track up to two people from frame to frame, each in a separate slot."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from harflow.core import Arrays
from harflow.io.video.images import limit_frame_size, to_grayscale
from harflow.pose.blazepose import JOINTS, BlazePose, Crop, PoseEstimate


@dataclass(frozen=True)
class TrackerConfig:
    """The tuned constants of `Tracker`. Distances are in units of `Crop.radius`."""

    detection_intervals: tuple[float, float] = (0.3, 1.0)
    """The seconds between detector runs while no person, and while one person, is tracked."""
    history_frames: int = 12
    """A newly detected person is tracked backward through this many frames."""
    candidate_count: int = 3
    """The maximum number of detections that are tried per view."""
    refinement_offset: float = 0.25
    """A pose further than this from its crop is estimated again in the updated crop."""
    duplicate_distance: float = 0.2
    """Two poses whose median joint distance is lower are of the same person."""
    association_offset: float = 0.35
    """A detection within this distance of a tracked person is that person."""
    high_certainty: float = 0.998
    """Clearly visible people mostly exceed this."""
    low_certainty: float = 0.99
    """False positives, such as chairs, mostly stay below this."""
    lost_timeout: float = 1.0
    """The seconds for which a lost person is searched for at the last position."""
    tile_fraction: float = 0.6
    """The side of the tiles in which small people are detected, relative to the longer side."""
    motion_size: int = 192
    """The longest side in pixels at which motion is detected."""
    motion_threshold: int = 15
    """The change in grey levels above which a pixel is moving."""


CONFIG = TrackerConfig()
SLOTS = 2
SHAPES: dict[str, tuple[int, ...]] = {"picture": (JOINTS, 2), "world": (JOINTS, 3)}
SHAPES |= {"visibility": (JOINTS,), "certainty": (), "colours": (6,), "crop": (2, 2)}
"""The shape of each of a detection's values in `Tracker.to_arrays`."""
TRUNK, THIGHS = [11, 12, 23, 24], [23, 24, 25, 26]
LIMBS = [0, 11, 12, 13, 14, 23, 24, 25, 26, 27, 28]


@dataclass(frozen=True)
class TrackedDetection:
    """One person in one frame."""

    pose: PoseEstimate
    colours: np.ndarray
    """(6,): the mean RGB of the trunk and of the thighs, from 0 to 1."""
    track: int
    """Positive, and constant while the person is tracked without interruption."""


class Tracker:
    """A multi-person pose tracker. Call `step` for each frame, then `to_arrays`.

    The detector runs only periodically: a person's landmarks give the crop for the next frame.

    Parameters
    ----------
    networks
        The detector and the landmark network.
    """

    def __init__(self, networks: BlazePose) -> None:
        self.networks = networks
        self.rows: list[list[TrackedDetection | None]] = []
        self.history: deque[np.ndarray] = deque(maxlen=CONFIG.history_frames)
        self.last_detections: dict[int, tuple[float, TrackedDetection]] = {}
        self.search_time, self.search_count, self.track_count = -np.inf, 0, 0
        self.had_high_certainty = False

    def step(self, time: float, frame: np.ndarray) -> None:
        """Process the uint8 RGB `frame` at `time` seconds."""
        previous = self.rows[-1] if self.rows else [None] * SLOTS
        row = [self._track_person(frame, last) if last else None for last in previous]
        if row[0] and row[1] and _is_same_person(row[0].pose, row[1].pose):
            # Two tracks have converged on one person. The one that changed more has drifted.
            row[int(np.argmax(list(map(_measure_change, previous, row, strict=True))))] = None
        self.rows.append(row)
        self.history.append(frame)
        lost = {
            slot: detection
            for slot, (last_time, detection) in self.last_detections.items()
            if not row[slot] and time - last_time <= CONFIG.lost_timeout
        }
        for slot, detection in lost.items():
            if not previous[slot]:
                self._add_person(frame, detection.pose.crop, lost)
        if None in row:
            interval = CONFIG.detection_intervals[SLOTS - row.count(None)]
            if row.count(None) > previous.count(None) or time - self.search_time >= interval:
                self.search_time = time
                for crop in self._iter_proposals(frame):
                    self._add_person(frame, crop, lost)
                    if None not in row:
                        break
        self.last_detections |= {slot: (time, last) for slot, last in enumerate(row) if last}

    def _list_poses(self, row_index: int = -1) -> list[PoseEstimate]:
        return [detection.pose for detection in self.rows[row_index] if detection]

    def _track_person(self, frame: np.ndarray, last: TrackedDetection) -> TrackedDetection | None:
        pose = self._fit_pose(frame, last.pose.crop, CONFIG.refinement_offset)
        return TrackedDetection(pose, _sample_colours(frame, pose), last.track) if pose else None

    def _fit_pose(self, frame: np.ndarray, crop: Crop, tolerance: float) -> PoseEstimate | None:
        pose = fit_pose(self.networks, frame, crop, tolerance)
        self.had_high_certainty |= bool(pose and pose.certainty > CONFIG.high_certainty)
        return pose

    def _add_person(self, frame: np.ndarray, crop: Crop, lost: dict[int, TrackedDetection]) -> None:
        """Assign the person in `crop` to a free slot of the last row, unless already tracked.

        Once any pose in the video had a high certainty, a new track requires one too. Resuming
        a track in `lost` does not.
        """
        row, others = self.rows[-1], self._list_poses()
        offsets = [other.crop.measure_offset(crop) for other in others]
        if None not in row or any(offset < CONFIG.association_offset for offset in offsets):
            return
        pose = self._fit_pose(frame, crop, tolerance=0)
        if not pose or any(_is_same_person(pose, other) for other in others):
            return
        for slot, last in lost.items():
            distance = np.linalg.norm(pose.crop.hips - last.pose.crop.hips)
            if not row[slot] and distance < last.pose.crop.radius / 2:
                track = last.track
                break
        else:
            if self.had_high_certainty and pose.certainty <= CONFIG.high_certainty:
                return
            slot = min((s for s in range(SLOTS) if not row[s]), key=lambda s: s in lost)
            track = self.track_count = self.track_count + 1
        row[slot] = TrackedDetection(pose, _sample_colours(frame, pose), track)
        self._track_backward(slot)

    def _iter_proposals(self, frame: np.ndarray) -> Iterator[Crop]:
        """Yield detections in the whole frame, largest first, then in one tile, then by motion.

        The detector relies on faces, so it misses distant people and rear views.
        """
        self.search_count += 1
        crops = self.networks.detect_people(frame)[: CONFIG.candidate_count]
        yield from sorted(crops, key=lambda crop: -crop.radius)
        corners, side = _list_tiles(*frame.shape[:2])
        left, top = corner = corners[self.search_count % len(corners)]
        tile = frame[top : top + side, left : left + side]
        for crop in self.networks.detect_people(tile)[: CONFIG.candidate_count]:
            yield Crop(crop.hips + corner, crop.top + corner)
        if len(self.history) > 1:
            yield from _detect_motion(self.history[-2], frame, self._list_poses())

    def _track_backward(self, slot: int) -> None:
        for age in range(2, len(self.history) + 1):
            row, later = self.rows[-age], self.rows[1 - age][slot]
            if row[slot] or not later:
                return
            detection = self._track_person(self.history[-age], later)
            others = self._list_poses(-age)
            if not detection or any(_is_same_person(detection.pose, other) for other in others):
                return
            row[slot] = detection

    def to_arrays(self) -> Arrays:
        """Return the detections, without the tracks that are false positives.

        Returns
        -------
        Arrays
            (frames, SLOTS, ...) arrays: float32 `picture` (`PoseEstimate.keypoints`), `world`,
            `visibility`, `certainty`, `colours` and `crop` (hips, top), and int32 `track`. An
            empty slot has NaN, and the track 0.
        """
        size = len(self.rows), SLOTS
        arrays = {key: np.full(size + shape, np.nan, np.float32) for key, shape in SHAPES.items()}
        tracks = np.zeros(size, np.int32)
        for frame, slot in np.ndindex(size):
            if detection := self.rows[frame][slot]:
                arrays["picture"][frame, slot] = detection.pose.keypoints
                for key in ("world", "visibility", "certainty"):
                    arrays[key][frame, slot] = getattr(detection.pose, key)
                arrays["colours"][frame, slot] = detection.colours
                arrays["crop"][frame, slot] = detection.pose.crop.hips, detection.pose.crop.top
                tracks[frame, slot] = detection.track
        false_mask = np.isin(tracks, _find_false_tracks(tracks, arrays["certainty"]))
        for array in arrays.values():
            array[false_mask] = np.nan
        tracks[false_mask] = 0
        return arrays | {"track": tracks}


def fit_pose(
    networks: BlazePose, frame: np.ndarray, crop: Crop, tolerance: float = CONFIG.refinement_offset
) -> PoseEstimate | None:
    """Estimate the pose, and again if its crop differs from `crop` by more than `tolerance`."""
    pose = networks.estimate_pose(frame, crop)
    if pose and pose.crop.measure_offset(crop) > tolerance:
        return networks.estimate_pose(frame, pose.crop)
    return pose


def _find_false_tracks(tracks: np.ndarray, certainty: np.ndarray) -> list[int]:
    """List the tracks of low certainty that mostly coincide with a person of high certainty."""
    other_is_certain = certainty[:, ::-1] > CONFIG.high_certainty
    return [
        track
        for track in np.unique(tracks[tracks > 0]).tolist()
        if np.median(certainty[tracks == track]) < CONFIG.low_certainty
        and other_is_certain[tracks == track].mean() > 0.5
    ]


def _list_tiles(height: int, width: int) -> tuple[list[tuple[int, int]], int]:
    """Return the top-left corners and the side of overlapping squares that cover an image."""
    side = max(round(CONFIG.tile_fraction * max(height, width)), 1)
    xs, ys = (np.linspace(0, max(length - side, 0), 3).astype(int) for length in (width, height))
    return list(dict.fromkeys((x, y) for y in ys[::2].tolist() for x in xs.tolist())), side


def _detect_motion(before: np.ndarray, frame: np.ndarray, poses: list[PoseEstimate]) -> list[Crop]:
    """Return at most one upright crop, of the largest moving region that is away from `poses`."""
    small = [to_grayscale(limit_frame_size(image, CONFIG.motion_size)) for image in (before, frame)]
    if small[0].shape != small[1].shape:
        return []
    scale = max(frame.shape[:2]) / max(small[0].shape)
    mask = (cv2.absdiff(*small) > CONFIG.motion_threshold).astype(np.uint8)
    closed = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((15, 5), np.uint8))
    regions = cv2.connectedComponentsWithStats(closed)[2][1:]
    for left, top, width, height, _ in sorted(regions.tolist(), key=lambda region: -region[4]):
        hips = scale * np.array([left + width / 2, top + height / 2])
        is_free = all(np.linalg.norm(hips - pose.crop.hips) > pose.crop.radius for pose in poses)
        if is_free and height >= max(width, CONFIG.motion_size / 10):
            return [Crop(hips, hips - (0, 0.55 * scale * height))]
    return []


def _is_same_person(first: PoseEstimate, second: PoseEstimate) -> bool:
    distance = np.median(np.linalg.norm(first.keypoints[LIMBS] - second.keypoints[LIMBS], axis=1))
    return bool(distance < CONFIG.duplicate_distance * max(first.crop.radius, second.crop.radius))


def _measure_change(last: TrackedDetection | None, current: TrackedDetection | None) -> float:
    """Return the sum of the changes in position and in colour."""
    assert last and current
    colour_change = float(np.linalg.norm(current.colours - last.colours))
    return last.pose.crop.measure_offset(current.pose.crop) + colour_change


def _sample_colours(frame: np.ndarray, pose: PoseEstimate) -> np.ndarray:
    """Average the colours on a 5 × 5 grid within the trunk, and within the thighs."""
    u, v = (grid.reshape(-1, 1) for grid in np.meshgrid(*[np.linspace(0.15, 0.85, 5)] * 2))
    colours = []
    for corners in (TRUNK, THIGHS):
        a, b, c, d = pose.keypoints[corners]
        points = (a + u * (b - a)) * (1 - v) + (c + u * (d - c)) * v
        x, y = np.clip(points, 0, (frame.shape[1] - 1, frame.shape[0] - 1)).astype(int).T
        colours.append(frame[y, x].mean(axis=0) / 255)
    return np.concatenate(colours)
