"""`kernel` on MediaPipe clips whose test copies are disturbed: another person, image or tracker.

    python benchmarks/keypoint_robustness.py recordings/clips.csv

The clips are fractions of a 4:3 image. The second person is synthetic: another subject's clip,
resized and moved. Each subject is held out in turn, and training clips stay as they are.
"""

import sys
from dataclasses import replace
from functools import partial

import numpy as np

import harflow
from harflow.core import Clip, Layout, Tracks
from harflow.preprocessing.anatomy import average_finite, select_main_joints


def add_bystander(
    clip, other, random, *, path, acts=False, walks=False, presence=1.0, size=(0.7, 1.0)
):
    """`path` is from where to where across the image, and `shown` the share of the clip."""
    actor = clip.tracks.positions[:, 0, :, :2]
    poses = other.tracks.positions[:, 0, :, :2]
    poses = poses[np.isfinite(poses).any(axis=(1, 2))]
    count = max(2, round(presence * len(actor)))
    poses = poses[np.linspace(0, len(poses) - 1 if acts else 0, count).astype(int)]
    poses = (poses - average_finite(poses.reshape(-1, 2))) * random.uniform(*size)
    if walks:
        for joint, name in enumerate(clip.tracks.layout.joints):
            limb = any(part in name for part in ("knee", "ankle", "heel", "foot", "wrist"))
            side = 1 if name.startswith("left") else -1
            poses[:, joint, 0] += 0.05 * limb * side * np.sin(0.4 * np.arange(count))
    poses += random.normal(0, 0.002, poses.shape)
    poses[..., 0] += np.linspace(*path, count)[:: random.choice((1, -1)), None]
    poses[..., 1] += 0.5
    second = np.full_like(actor, np.nan)
    start = random.integers(len(actor) - count + 1)
    second[start : start + count] = poses
    both = np.stack([actor, second], axis=1)[:, random.permutation(2)]
    return Tracks.from_numpy(both, clip.tracks.layout)


def set_aspect_ratio(clip, other, random, *, shape):
    return replace(clip.tracks, positions=clip.tracks.positions[..., :2] * (4 / 3 / shape, 1))


def to_13_pixel_joints(clip, other, random):
    joints = clip.tracks.layout.joints
    subset = ["nose", *select_main_joints(joints)]
    positions = clip.tracks.positions[:, :, [joints.index(joint) for joint in subset], :2]
    return Tracks.from_numpy(positions * (640, 480), Layout(subset))


CHANGES = {
    "as they are": lambda clip, other, random: clip.tracks,
    "someone walks across": partial(add_bystander, path=(0, 1), walks=True),
    "someone walks across in half the clip": partial(
        add_bystander, path=(0, 1), walks=True, presence=0.5
    ),
    "someone walks across a third of the image": partial(
        add_bystander, path=(0.6, 0.93), walks=True
    ),
    "someone crosses while acting": partial(add_bystander, path=(0, 1), acts=True),
    "someone crosses in front": partial(add_bystander, path=(0, 1), walks=True, size=(1.2, 1.5)),
    "someone stands by": partial(add_bystander, path=(0.85, 0.85), size=(0.7, 1.2)),
    "someone acts far behind": partial(
        add_bystander, path=(0.85, 0.85), acts=True, size=(0.4, 0.5)
    ),
    "someone acts beside": partial(add_bystander, path=(0.85, 0.85), acts=True, size=(1, 1)),
    "filmed at 3:4": partial(set_aspect_ratio, shape=3 / 4),
    "filmed at 9:16": partial(set_aspect_ratio, shape=9 / 16),
    "filmed at 16:9": partial(set_aspect_ratio, shape=16 / 9),
    "13 joints, in pixels": to_13_pixel_joints,
}


def main(data):
    clips, random = list(harflow.load_dataset(data)), np.random.default_rng(0)
    correct, ambiguous = dict.fromkeys(CHANGES, 0), dict.fromkeys(CHANGES, 0)
    for subject in sorted({clip.subject for clip in clips}):
        others = [clip for clip in clips if clip.subject != subject]
        model = harflow.make_model("kernel").fit(others)
        for name, change in CHANGES.items():
            answered = []
            for clip in (clip for clip in clips if clip.subject == subject):
                other = others[random.integers(len(others))]
                changed = Clip(clip.id, clip.label, tracks=change(clip, other, random))
                try:
                    model.preprocessor_.normalizer.transform(changed)
                    answered.append(changed)
                except harflow.HarflowError:
                    ambiguous[name] += 1
            if answered:
                correct[name] += (model.predict(answered) == [c.label for c in answered]).sum()
    print(f"| Test clips | Right, of {len(clips)} | Asked which |\n|---|---|---|")
    for name in CHANGES:
        print(f"| {name} | {correct[name]} | {ambiguous[name]} |")


if __name__ == "__main__":
    main(sys.argv[1])
