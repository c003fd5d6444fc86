"""The features of Islam et al. (2018): each clip becomes a curve with a fixed frame count."""

from collections.abc import Callable
from functools import cache
from itertools import permutations

import numpy as np

from harflow.core import Arrays, HarflowError, Skeleton, Tracks
from harflow.features.stages import Stage, stage
from harflow.preprocessing import geometry
from harflow.preprocessing.kinematic_tree import KinematicTree, impute_skeleton, strip_side
from harflow.preprocessing.normalization import SkeletonNormalizer
from harflow.preprocessing.poses import impute_pair, rotate_to_partner

MEAN_BONE_LENGTH = 0.25
"""In metres. Without `Layout.lengths`, a clip keeps its proportions and is scaled to this mean."""
Curve = tuple[np.ndarray, list[str]]
"""The (frames, channels) values, and the name of each channel."""
Bone = tuple[int, int]
"""The indices of the start and end joints. Joint -1 is the tip of the x axis."""
BonePairs = list[tuple[Bone, Bone]]
X_AXIS_BONE: Bone = (0, -1)


def _normalize_skeleton(skeleton: Skeleton) -> tuple[KinematicTree, np.ndarray]:
    """Put the root at the origin, z up and the hips along +x, with reference bone lengths."""
    tree, positions = impute_skeleton(skeleton)
    is_3d = positions.shape[2] == 3
    bones = tree.compute_bones(positions[..., [0, 2, 1]] if is_3d else positions)
    lengths = geometry.norm(bones)[..., 0]
    complete_mask = ((lengths > 0) | ~lengths.any(axis=0)).all(axis=1)
    if complete_mask.sum() >= 2:
        bones, lengths = bones[complete_mask], lengths[complete_mask]
    if length_table := dict(skeleton.layout.lengths):
        reference = np.array([length_table[strip_side(joint)] for joint in tree.joints[1:]])
    else:
        reference = np.median(lengths, axis=0)
        reference *= MEAN_BONE_LENGTH / (reference.mean() or 1)
    positions = tree.assemble_positions(geometry.to_unit(bones) * reference[:, None])
    sides = tree.find_sides("hip") or tree.find_sides("shoulder")
    if is_3d and sides and skeleton.layout.face_front:
        lateral_axis = positions[:, sides[1]] - positions[:, sides[0]]
        positions = geometry.rotate_to_x(positions, lateral_axis, depth=1)
    return tree, positions


def _resample_spline(values: np.ndarray, frames: int) -> np.ndarray:
    from scipy.interpolate import make_interp_spline

    times = np.linspace(0, 1, len(values))
    return make_interp_spline(times, values, k=min(3, len(values) - 1))(np.linspace(0, 1, frames))


def _compute_positions(tree: KinematicTree, positions: np.ndarray, frames: int) -> Curve:
    axes = "xyz"[: positions.shape[2]]
    names = [f"{joint}_{axis}" for joint in tree.joints[1:] for axis in axes]
    return _resample_spline(positions[:, 1:], frames).reshape(frames, -1), names


def _list_bones(tree: KinematicTree) -> list[Bone]:
    return list(zip(tree.parents[1:], range(1, len(tree.joints)), strict=True))


@cache
def _list_adjacent_bones(tree: KinematicTree) -> BonePairs:
    """Pair each bone with its parent bone, in both orders; both start at their shared joint.

    At the root, the trunk is paired with the x axis and the other bones with the trunk.
    """
    roots = [child for parent, child in _list_bones(tree) if parent == 0]
    trunk = next((joint for joint in roots if strip_side(tree.joints[joint]) != "hip"), roots[0])
    pairs = []
    for parent, child in _list_bones(tree):
        parent_bone = (parent, tree.parents[parent] if parent else trunk)
        pairs.append((X_AXIS_BONE if child == trunk else parent_bone, (parent, child)))
    return pairs + [(second, first) for first, second in pairs]


def _compute_motions(
    tree: KinematicTree, positions: np.ndarray, frames: int, pairs: BonePairs
) -> tuple[geometry.Motion, list[str]]:
    """Return the rigid motion of each pair's second bone relative to its first, and its name."""
    tip = np.broadcast_to(geometry.X_AXIS, (len(positions), 1, 3))
    points = np.concatenate([positions, tip], axis=1)
    start1, end1, start2, end2 = (points[:, ends] for ends in np.reshape(pairs, (-1, 4)).T)
    motion = geometry.compute_relative_motion(start1, end1 - start1, start2, end2 - start2)
    joints = [*tree.joints, "x_axis"]
    names = [f"{joints[c]}>{joints[d]} from {joints[a]}>{joints[b]}" for (a, b), (c, d) in pairs]
    return geometry.resample_motions(motion, frames), names


def _compute_quaternions(tree: KinematicTree, positions: np.ndarray, frames: int) -> Curve:
    (rotations, _), pairs = _compute_motions(tree, positions, frames, _list_adjacent_bones(tree))
    names = [f"{pair}: q{axis}" for pair in pairs for axis in "xyzw"]
    return geometry.normalize_quaternion_sign(rotations).reshape(frames, -1), names


def _compute_twists(motion: geometry.Motion, pair_names: list[str]) -> Curve:
    components = [f"{kind}_{axis}" for kind in ("rotation", "translation") for axis in "xyz"]
    names = [f"{pair}: {component}" for pair in pair_names for component in components]
    twists = geometry.compute_twist(motion)
    return twists.reshape(len(twists), -1), names


def _compute_se3(tree: KinematicTree, positions: np.ndarray, frames: int) -> Curve:
    pairs = [(X_AXIS_BONE, bone) for bone in _list_bones(tree)]
    return _compute_twists(*_compute_motions(tree, positions, frames, pairs))


def _compute_relative_se3(tree: KinematicTree, positions: np.ndarray, frames: int) -> Curve:
    pairs = list(permutations(_list_bones(tree), 2))
    return _compute_twists(*_compute_motions(tree, positions, frames, pairs))


CURVES: dict[str, Callable[[KinematicTree, np.ndarray, int], Curve]] = {
    "positions": _compute_positions,
    "quaternions": _compute_quaternions,
    "se3": _compute_se3,
    "se3-relative": _compute_relative_se3,
}


def compute_curve(skeleton: Skeleton, feature: str) -> Curve:
    """Compute the curve of one individual.

    Parameters
    ----------
    skeleton
        The keypoints. Every feature but "positions" requires 3D.
    feature
        A key of `CURVES`.

    Returns
    -------
    Curve
        A float32 (`layout.curve_frames`, channels) array, and the name of each channel.
    """
    if feature != "positions" and skeleton.positions.shape[2] != 3:
        raise HarflowError(f"the {feature} feature needs 3D joints, and these are 2D")
    if skeleton.layout.image_depth and skeleton.positions.shape[2] != 3:
        raise HarflowError("the keypoints are 2D, and this model was trained with MediaPipe's z")
    values, names = CURVES[feature](*_normalize_skeleton(skeleton), skeleton.layout.curve_frames)
    return values.astype(np.float32), names


def compute_pair_curve(tracks: Tracks, feature: str) -> Curve:
    """Like `compute_curve`, for two individuals, plus their joints' distances to the partner.

    The individual who moves more comes first, regardless of the order in `tracks`.
    """
    tree, positions = impute_pair(tracks)
    variances = positions.var(axis=0).sum(axis=(1, 2))
    mover = max((0, 1), key=lambda i: (variances[i], positions[:, i].tobytes()))
    parts, names = [], []
    for role, individual in (("mover", mover), ("partner", 1 - mover)):
        keypoints = tracks.positions[:, individual]
        if np.isnan(keypoints).all():
            keypoints = tracks.positions[:, 0]
        values, columns = compute_curve(Skeleton(keypoints, tracks.layout), feature)
        rotated = rotate_to_partner(tree, positions[:, [individual, 1 - individual]])
        distances = geometry.norm(rotated[:, 0] - rotated[:, 1, :1])[..., 0]
        parts += [values, _resample_spline(distances, len(values))]
        parts += [_resample_spline(rotated[:, 0, :, 2], len(values))]
        columns += [f"{joint}: distance to the other" for joint in tree.joints]
        columns += [f"{joint}: towards the other" for joint in tree.joints]
        names += [f"{role} {column}" for column in columns]
    return np.hstack(parts).astype(np.float32), names


def _compute_clip_curve(tracks: Tracks, feature: str) -> Curve:
    if len(tracks.individuals) == 2:
        return compute_pair_curve(tracks, feature)
    return compute_curve(tracks.skeleton(), feature)


def list_curve_columns(feature: str, normalizer: SkeletonNormalizer) -> list[str]:
    """List the names of the channels that `STAGES[feature]` returns.

    Parameters
    ----------
    feature
        A key of `CURVES`.
    normalizer
        The normalizer that transformed the clips. It fixes the joints, axes and individuals.

    Returns
    -------
    list of str
        One unique name per channel, such as "left_wrist_x" or, for a pair,
        "mover neck>head from neck>spine: qw".

    Raises
    ------
    HarflowError
        If `feature` requires 3D keypoints and `normalizer.axes` is 2.
    """
    # The names come from the code that computes the values, here run on a two-frame placeholder.
    shape = 2, normalizer.individuals, len(normalizer.layout.joints), normalizer.axes
    positions = np.random.default_rng(0).normal(size=shape)
    return _compute_clip_curve(Tracks.from_numpy(positions, normalizer.layout), feature)[1]


def _build_stage(feature: str) -> Stage:
    def compute_arrays(tracks: Tracks) -> Arrays:
        return {feature: _compute_clip_curve(tracks, feature)[0]}

    compute_arrays.__name__ = feature.replace("-", "_")
    return stage("skeleton", rule="skeleton_features")(compute_arrays)


STAGES = {feature: _build_stage(feature) for feature in CURVES}
