import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from harflow import Layout, Skeleton
from harflow.datasets import florence3d, utkinect
from harflow.features.skeleton import summaries
from harflow.features.skeleton.curves import CURVES, compute_curve
from harflow.features.skeleton.descriptors import describe_skeleton
from harflow.preprocessing.kinematic_tree import build_tree


def compute_features(skeleton, name):
    if name == "descriptors":
        return np.concatenate(list(describe_skeleton(skeleton).values())).astype(float)
    return compute_curve(skeleton, name)[0]


def measure_relative_error(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(a)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", [*CURVES, "descriptors"])
def test_features_are_invariant_to_translation_heading_and_scale(dataset, name, seed):
    rng, skeleton = np.random.default_rng(seed), dataset.clips[seed].skeleton
    rotation = Rotation.from_euler("y", rng.uniform(0, 6)).as_matrix()
    transformed = skeleton.positions @ rotation * rng.uniform(0.01, 1000) + rng.normal(size=3) * 9
    actual = compute_features(Skeleton(transformed, skeleton.layout), name)
    assert measure_relative_error(compute_features(skeleton, name), actual) < 1e-3


def test_mirroring_preserves_the_even_halves_and_negates_the_odd(dataset):
    skeleton = dataset.clips[0].skeleton
    joints = skeleton.layout.joints
    swapped = [
        j.replace("left", "#").replace("right", "left").replace("#", "right") for j in joints
    ]
    positions = skeleton.positions[:, [joints.index(j) for j in swapped]] * (-1, 1, 1)
    mirrored = describe_skeleton(Skeleton(positions, skeleton.layout))
    for name, half in describe_skeleton(skeleton).items():
        sign = -1 if name.endswith("odd") else 1
        assert (
            measure_relative_error(half.astype(float), sign * mirrored[name].astype(float)) < 1e-2
        ), name


@pytest.mark.parametrize("seed", range(20))
def test_any_layout_length_and_gaps_give_finite_features_of_one_size(seed):
    rng = np.random.default_rng(seed)
    names = [*utkinect.LAYOUT.joints, *(f"marker{i}" for i in range(40))]
    layout = Layout(tuple(map(str, rng.choice(names, rng.integers(2, 50), replace=False))))
    axes, sizes = rng.integers(2, 4), set()
    for frames, spread in ((2, 1), (3, 0), (300, 1)):
        positions = spread * rng.normal(size=(frames, len(layout.joints), axes))
        positions[:, 1:][rng.random((frames, len(layout.joints) - 1)) < 0.3] = np.nan
        names = [*CURVES] if axes == 3 else ["positions"]
        vectors = [
            compute_features(Skeleton(positions, layout), n).ravel()
            for n in ["descriptors", *names]
        ]
        assert np.isfinite(np.concatenate(vectors)).all()
        sizes.add(tuple(map(len, vectors)))
    assert len(sizes) == 1


def test_bones_follow_from_joint_names():
    tree = build_tree(florence3d.LAYOUT)
    parent = {joint: tree.joints[p] for joint, p in zip(tree.joints, tree.parents, strict=True)}
    assert tree.joints[0] == "spine"
    assert [parent[j] for j in ("left_wrist", "right_shoulder", "head", "left_hip")] == [
        *("left_elbow", "neck", "neck", "spine")
    ]


def test_a_scalar_stream_is_orthonormal_and_has_the_parity_of_swapped_sides():
    tree = build_tree(utkinect.LAYOUT)
    values = np.random.default_rng(0).normal(size=(2, 5, len(tree.joints)))
    even, odd = summaries.build_scalar_stream(tree, values)
    swapped_even, swapped_odd = summaries.build_scalar_stream(tree, values[..., tree.opposite])
    assert_allclose(swapped_even, even)
    assert_allclose(swapped_odd, -odd)
    assert_allclose(np.square(even).sum() + np.square(odd).sum(), np.square(values).sum())


def test_joint_pairs_use_the_landmarks_or_else_evenly_spaced_joints():
    human = build_tree(florence3d.LAYOUT)
    pairs = summaries.list_mirrored_pairs(human, summaries.LANDMARKS, 12)
    assert pairs.shape == (2, 2, 11 * 10 // 2)
    assert (pairs[:, 0] == summaries.list_landmark_pairs(human)).all()
    assert (pairs[:, 1] == np.take(human.opposite, pairs[:, 0])).all()
    markers = build_tree(Layout(tuple(f"marker{i}" for i in range(40))))
    assert len(np.unique(summaries.list_landmark_pairs(markers))) == 12
    assert len(np.unique(summaries.list_mirrored_pairs(markers, summaries.LANDMARKS, 8))) == 8
