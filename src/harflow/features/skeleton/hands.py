"""The features of the `kernel` model for hands with 21 points: their shape and orientation.

A finger is too short to show in the body's blocks, so each hand is measured in its own size.
"""

import numpy as np

from harflow.core import Arrays
from harflow.features.blocks import split_by_parity
from harflow.features.skeleton.summaries import pool_pyramid, stack_mirror_image
from harflow.io.keypoints.joints import HANDS
from harflow.preprocessing.geometry import norm
from harflow.preprocessing.kinematic_tree import KinematicTree

KNUCKLES = [5, 9, 13, 17]
FINGERTIPS = [4, 8, 12, 16, 20]
SHAPE_POINTS = [0, 5, 17, *FINGERTIPS]
"""The points of a hand whose pairwise distances describe its shape. Point 0 is the wrist."""


def compute_hand_blocks(tree: KinematicTree, positions: np.ndarray) -> Arrays:
    """Return the blocks of both hands; none for a `tree` without their points.

    Parameters
    ----------
    positions
        (clips, FRAMES, joints, axes). A hand that is never visible has coinciding points.
    """
    if not set(HANDS) <= set(tree.joints):
        return {}
    indices = [[tree.find_joint(f"{s}_hand_{n}") for n in range(21)] for s in ("left", "right")]
    hands = stack_mirror_image(tree, positions)[..., indices, :]  # (2, clips, FRAMES, 2, 21, axes)
    hands -= hands[..., :1, :]
    palm_size = norm(hands[..., KNUCKLES, :]).mean(axis=(2, 4), keepdims=True)
    hands /= np.where(palm_size > 1e-6, palm_size, np.inf)
    first, second = np.take(SHAPE_POINTS, np.triu_indices(len(SHAPE_POINTS), 1))
    distances = norm(hands[..., first, :] - hands[..., second, :])
    blocks = split_by_parity("upper_hand_shape", *pool_pyramid(distances))
    return blocks | split_by_parity("upper_fingertips", *pool_pyramid(hands[..., FINGERTIPS, :]))
