"""`kernel` distinguishes hand shapes, whatever the arms do."""

import numpy as np
from numpy.testing import assert_allclose

import harflow
from harflow.features.blocks import dequantize_halves
from harflow.features.skeleton.descriptors import describe_skeleton
from harflow.io.keypoints.joints import HANDS


def add_hands(skeleton, bent_finger, bent_side, rng):
    """Attach a flat hand to each wrist, with one finger of `bent_side` folded."""
    joints, points = skeleton.layout.joints, []
    for name in HANDS:
        side, _, index = name.split("_")
        finger, segment = divmod(int(index) - 1, 4)
        length = 0.04 * (segment + 1) * (index != "0")
        length *= 0.4 if (finger, side) == (bent_finger, bent_side) and segment else 1
        direction = np.array([np.sin(0.4 * finger - 0.8), np.cos(0.4 * finger - 0.8), 0])
        points.append(skeleton.positions[:, joints.index(f"{side}_wrist")] + length * direction)
    hands = rng.normal(np.stack(points, axis=1), 0.004)
    return harflow.Skeleton(np.hstack([skeleton.positions, hands]), [*joints, *HANDS])


def test_classes_that_differ_in_one_finger_are_learned(dataset):
    rng = np.random.default_rng(0)
    clips = [
        harflow.Clip(f"{clip.id} {finger}", str(finger), clip.subject, skeleton)
        for clip, finger in zip(dataset, rng.permutation(18) % 3 + 1, strict=True)
        for skeleton in [add_hands(clip.skeleton, finger, "right", rng)]
    ]
    assert harflow.evaluate(harflow.make_model("kernel"), clips).accuracy > 0.9


def test_hand_shape_is_independent_of_scale_and_an_untracked_hand_is_zero(dataset):
    skeleton = add_hands(dataset[0].skeleton, 1, "right", np.random.default_rng(0))
    scaled = harflow.Skeleton(300 * skeleton.positions, skeleton.layout)
    shapes = [describe_skeleton(s)["upper_hand_shape:mirror_even"] for s in (skeleton, scaled)]
    assert_allclose(*shapes, atol=1)
    scaled.positions[:, -len(HANDS) :] = np.nan
    assert not np.any(dequantize_halves(describe_skeleton(scaled), "upper_hand_shape"))
