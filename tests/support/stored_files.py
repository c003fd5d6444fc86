"""The pinned model files, and the synthetic clips that they were trained on."""

from pathlib import Path

import numpy as np
import toy_timelines

import harflow

STORED = Path(__file__).parents[1] / "stored"
FORMAT_1 = STORED / "format-1"
JOINTS = ("hip_centre", "neck", "left_wrist", "right_wrist", "head")


def make_stored_clip(seed):
    random = np.random.RandomState(seed)
    positions = random.normal(0, 0.05, (12, 5, 3)).cumsum(axis=0) + np.arange(15).reshape(5, 3) % 4
    positions[:, [0, 2], seed % 2] += np.linspace(0, 0.5, 12)[:, None] * (1, 3)
    y, x = np.mgrid[:48, :64]
    video = np.array(
        [np.hypot(x - 32 - 40 * a, y - 24 - 40 * b) < 7 for a, b in positions[:, 0, :2] - (0, 1)]
    )
    skeleton = harflow.Skeleton(positions, harflow.Layout(JOINTS))
    return harflow.Clip(str(seed), "ab"[seed % 2], skeleton=skeleton, video=video * np.uint8(200))


def make_frozen_recording():
    """Make a recording of 30 s whose tracker freezes after 20 s."""
    clip = toy_timelines.make_recording(1, seconds=30)
    clip.tracks.positions[200:] = clip.tracks.positions[199]
    return clip
