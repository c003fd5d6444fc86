"""Measurements on one body: its visible joints, its size, its up direction and its chirality."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from math import isnan
from typing import Self

import numpy as np

from harflow.core import Tracks
from harflow.preprocessing.geometry import compute_cross, norm, to_unit
from harflow.preprocessing.kinematic_tree import strip_side

SIDES = ("left", "right")
LIMB_JOINTS = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
TOES = ("foot", "foot_index", "big_toe")
MAX_BLOCK_VALUES = 2**20
"""The size of a temporary mask over a long recording."""


@dataclass(frozen=True)
class AnatomyConfig:
    """The sample size and the weights of the measurements on a body."""

    sample_frames: int = 200
    """A longer track is measured on this many of its visible frames, evenly spaced."""
    min_visible_fraction: float = 0.1
    """A joint counts as visible if it is in this fraction of the individual's frames."""
    trunk_weight: float = 0.6
    """The trunk's weight in uprightness: over half, so that raised legs alone decide nothing."""
    camera_distance: float = 2.5
    """An origin that is more trunk lengths than this from the body may be a camera."""
    facing_weight: float = 1.2
    """The weight of facing the camera in chirality. It is below that of the limbs plus the toes or
    nose, so that a person who faces away does not count as reflected."""


CONFIG = AnatomyConfig()


@dataclass(frozen=True, eq=False)
class PoseSample:
    """Frames of one individual, with joints indexed by name.

    A name without its side, such as "hip", is the midpoint of the left and right joints, or either
    if the other is missing. An unknown name is NaN.

    Attributes
    ----------
    positions
        (frames, joints, axes).
    joints
        The joint names.
    """

    positions: np.ndarray
    joints: tuple[str, ...]

    @classmethod
    def from_tracks(cls, tracks: Tracks, individual: int = 0) -> Self:
        """Sample the frames of `tracks` in which the individual with this index is visible."""
        positions = tracks.positions[:, individual]
        if len(positions) <= CONFIG.sample_frames and np.isfinite(positions).all():
            return cls(positions, tracks.layout.joints)
        frames = np.flatnonzero(np.isfinite(positions[..., 0]).any(axis=1))
        if len(frames) > CONFIG.sample_frames:
            frames = frames[np.linspace(0, len(frames) - 1, CONFIG.sample_frames).astype(int)]
        positions = positions[frames]
        return cls(np.where(np.isfinite(positions), positions, np.nan), tracks.layout.joints)

    @property
    def axes(self) -> int:
        return self.positions.shape[2]

    def __getitem__(self, name: str) -> np.ndarray:
        """Return the (frames, axes) positions of the joint `name`."""
        return self._points[:, _index_joints(self.joints)[0].get(name, -1)]

    def get_joints(self, names: Iterable[str]) -> np.ndarray:
        """Return the (frames, names, axes) positions of the joints `names`."""
        indices, _ = _index_joints(self.joints)
        return self._points.take([indices.get(name, -1) for name in names], axis=1)

    def find_visible_joints(self) -> set[str]:
        """Return the names of the joints that are visible in enough frames."""
        counts = np.isfinite(self.positions).all(axis=2).sum(axis=0)
        min_count = max(1, CONFIG.min_visible_fraction * len(self.positions))
        return {self.joints[index] for index in np.flatnonzero(counts >= min_count).tolist()}

    @cached_property
    def _points(self) -> np.ndarray:
        """The joints, then the left-right midpoints, then one point that is always NaN."""
        missing = np.full((len(self.positions), 1, self.axes), np.nan)
        _, sides = _index_joints(self.joints)
        left, right = np.concatenate([self.positions, missing], axis=1)[:, sides].swapaxes(0, 1)
        midpoints = (np.fmin(left, right) + np.fmax(left, right)) / 2
        return np.concatenate([self.positions, midpoints, missing], axis=1)


@cache
def _index_joints(joints: tuple[str, ...]) -> tuple[dict[str, int], np.ndarray]:
    """Return the names' indices in `PoseSample._points`, and the midpoints' (2, n) joints."""
    indices = {joint: index for index, joint in enumerate(joints)}
    midpoints = [strip_side(joint) for joint in joints if joint.startswith("left_")]
    sides = [[indices.get(f"{side}_{name}", -1) for name in midpoints] for side in SIDES]
    midpoint_indices = {name: index for index, name in enumerate(midpoints, start=len(joints))}
    return midpoint_indices | indices, np.array(sides, int)


def get_presence_mask(tracks: Tracks) -> np.ndarray:
    """Return the (frames, individuals) mask of where `tracks` has at least one joint."""
    x = tracks.positions[..., 0]
    blocks = np.array_split(x, x.size // MAX_BLOCK_VALUES + 1) if x.size > MAX_BLOCK_VALUES else [x]
    return np.concatenate([np.isfinite(block).any(axis=2) for block in blocks])


def average_finite(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """Return the mean of the finite `values` along `axis`; NaN, without a warning, if none is."""
    finite = np.isfinite(values)
    if values.size and np.count_nonzero(finite) == values.size:
        return np.add.reduce(values, axis) / values.shape[axis]
    count = finite.sum(axis=axis)
    return np.where(finite, values, 0).sum(axis=axis) / np.where(count, count, np.nan)


@cache
def select_main_joints(joints: tuple[str, ...]) -> tuple[str, ...]:
    """Return the limb joints among `joints`, ignoring a face's many points; all if under four."""
    limbs = tuple(joint for joint in joints if strip_side(joint) in LIMB_JOINTS)
    return limbs if len(limbs) >= 4 else joints


def measure_radius(points: np.ndarray) -> float:
    """Return the 90th percentile over frames of the RMS radius of (frames, joints, axes) points."""
    offsets = points - average_finite(points, axis=1)[:, None]
    radii = np.sqrt(average_finite(np.square(offsets).sum(axis=2), axis=1))
    return float(np.quantile(np.nan_to_num(radii), 0.9))


def measure_uprightness(body: PoseSample) -> float:
    """Return 1 if `body` stands with y up, -1 with y down, and 0 if it lies or lacks the joints."""
    head = "nose" if "nose" in body.joints else "head"
    segments = np.diff(body.get_joints(["ankle", "hip", "shoulder", head]), axis=1)
    legs, trunk, neck = average_finite(to_unit(segments)[..., 1]).tolist()
    trunk = neck if isnan(trunk) else trunk
    legs = trunk if isnan(legs) else legs
    return 0.0 if isnan(trunk) else CONFIG.trunk_weight * trunk + (1 - CONFIG.trunk_weight) * legs


def get_up_sign(uprightness: float) -> int:
    """Return the direction of y that `uprightness` implies: 1, -1, or 0 if it is inconclusive."""
    return int(np.sign(uprightness)) if abs(uprightness) > 0.5 else 0


def measure_chirality(body: PoseSample) -> tuple[float, float]:
    """Measure the evidence that the body's front lies along up × right (positive) or against it.

    A rotation preserves the evidence, and a reflection negates it.

    Parameters
    ----------
    body
        Frames of one individual. Both results are 0 in 2D.

    Returns
    -------
    anatomical : float
        Elbows and knees bend one way, and hands, toes and the nose are mostly in front. Each of
        these cues adds at most about 1.
    total : float
        The same with one more cue: a distant origin is a camera, and people tend to face it.
    """
    if body.axes == 2:
        return 0.0, 0.0
    limbs = body.get_joints(f"{side}_{joint}" for joint in LIMB_JOINTS for side in SIDES)
    limbs = limbs.reshape(-1, 2, 3, 2, 3)  # (frames, arm and leg, joints, sides, axes)
    trunk = body["shoulder"] - body["hip"]
    right = to_unit(average_finite(limbs[:, :, 0, 1] - limbs[:, :, 0, 0], axis=1))
    length, front = norm(trunk), compute_cross(to_unit(trunk), right)

    bones = to_unit(limbs[:, :, 1:] - limbs[:, :, :-1])
    bends = np.vecdot(compute_cross(bones[:, :, 0], bones[:, :, 1]), right[:, None, None])
    elbows, knees = average_finite(bends.swapaxes(1, 2).reshape(-1, 2))

    toes = next((name for name in TOES if f"left_{name}" in body.joints), TOES[0])
    hands = (body["wrist"] - body["shoulder"]) / np.maximum(length, 1e-9)
    toes_and_nose = to_unit(body.get_joints([toes, "nose"]) - body.get_joints(["ankle", "ear"]))
    camera = body["hip"] * (-1, 0, -1)
    camera = to_unit(camera) * (norm(camera) > CONFIG.camera_distance * length)
    directions = np.concatenate([hands[:, None], toes_and_nose, camera[:, None]], axis=1)
    *cues, facing = average_finite(np.vecdot(directions, front[:, None]))
    anatomical = float(sum(cue for cue in (elbows, -knees, *cues) if not isnan(cue)))
    return anatomical, anatomical + (0 if isnan(facing) else CONFIG.facing_weight * float(facing))
