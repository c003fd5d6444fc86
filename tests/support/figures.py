"""Synthetic people in memory, for the tests of keypoint preprocessing."""

import numpy as np

from harflow.core import Clip, Layout, Tracks
from harflow.datasets import synthetic
from harflow.preprocessing.anatomy import SIDES
from harflow.preprocessing.joint_imputation import convert_layout

FRAMES = 20
PAIRED_JOINTS = (
    *("eye_inner", "eye", "eye_outer", "ear", "mouth", "shoulder", "elbow", "wrist"),
    *("pinky", "index", "thumb", "hip", "knee", "ankle", "heel", "foot_index"),
)
MEDIAPIPE = ("nose", *(f"{side}_{joint}" for side in SIDES for joint in PAIRED_JOINTS))


def make_action(action, seed=0):
    """Return (FRAMES, joints, 3) of a person 3 m from the camera; static if `action` is None."""
    random = np.random.default_rng(seed)
    person = synthetic.sample_person(random)
    positions = synthetic.simulate_action(person, action or "wave", random)
    last = len(positions) - 1 if action else 0
    positions = positions[np.linspace(0, last, FRAMES).astype(int)]
    return positions + random.normal(0, 0.005, positions.shape)


def shift_x(positions, start, end=None):
    """Translate along x, by `start` in the first frame and by `end` in the last."""
    shift = np.linspace(start, start if end is None else end, len(positions))
    return positions + shift[:, None, None] * np.eye(positions.shape[-1])[0]


def mask_outside(positions, start, end):
    """Set the frames before `start`, and from `end` on, to NaN."""
    frames = np.arange(len(positions))
    return np.where(((frames >= start) & (frames < end))[:, None, None], positions, np.nan)


def make_clip(*individuals, label="", subject="", joints=synthetic.JOINTS, names=None):
    positions = np.stack(individuals, axis=1)
    tracks = Tracks.from_numpy(positions, joints, individuals=names, fps=20)
    return Clip("clip", label, subject, tracks=tracks)


def make_clips(transform=lambda positions: positions, subjects=2, joints=synthetic.JOINTS):
    """Return one clip for each action and subject, with `transform` applied to its positions."""
    return [
        make_clip(transform(make_action(action, seed)), label=action, subject=seed, joints=joints)
        for seed in range(subjects)
        for action in synthetic.ACTIONS
    ]


def to_mediapipe(positions, aspect_ratio=None):
    """Return world points; with `aspect_ratio`, normalized image points with an estimated depth."""
    joints = ["nose" if joint == "head" else joint for joint in synthetic.JOINTS]
    points = convert_layout(Tracks.from_numpy(positions, joints), Layout(MEDIAPIPE))[:, 0]
    from_hips = points - points[:, [MEDIAPIPE.index(f"{s}_hip") for s in SIDES]].mean(1)[:, None]
    if aspect_ratio is None:
        return from_hips * (1, -1, -1)
    x, y = 0.5 + points[..., 0] / (2.4 * aspect_ratio), 0.9 - points[..., 1] / 2.4
    return np.stack([x, y, from_hips[..., 2]], axis=-1)
