"""A clip is converted to the training clips' conventions, whichever tool saved it."""

import json
from dataclasses import replace

import numpy as np
import pytest
from figures import MEDIAPIPE, make_action, make_clip, make_clips, to_mediapipe
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import harflow
from harflow import HarflowError
from harflow.datasets.synthetic import JOINTS
from harflow.features.skeleton.curves import compute_curve
from harflow.features.skeleton.descriptors import describe_skeleton
from harflow.preprocessing.normalization import SkeletonNormalizer
from harflow.serialization.migrations import dump_normalizer, load_normalizer

NORMALIZER = SkeletonNormalizer.fit(make_clips())
IMAGE_CLIPS = make_clips(lambda p: to_mediapipe(p, 4 / 3), joints=MEDIAPIPE)


def normalize_positions(normalizer, positions, joints=JOINTS):
    return normalizer.transform(make_clip(positions, joints=joints)).skeleton.positions


def select_joints(positions, joints, names):
    return positions[:, [joints.index(joint) for joint in names]]


def load_format_1(joints, up):
    return load_normalizer({"layout": {"joints": list(joints)}, "axes": 3, "up": up})


@pytest.mark.parametrize(
    "normalizer", [NORMALIZER, SkeletonNormalizer.fit(IMAGE_CLIPS), load_format_1(JOINTS, 1)]
)
def test_normalizer_round_trips_through_json(normalizer):
    assert {load_normalizer(json.loads(json.dumps(dump_normalizer(normalizer))))} == {normalizer}


@pytest.mark.parametrize("seed", range(5))
def test_fit_is_invariant_to_clip_order(seed):
    backwards = make_clips(lambda p: p[:, ::-1] * (1, -1, -1), joints=JOINTS[::-1])
    clips = make_clips() + backwards
    assert SkeletonNormalizer.fit(
        list(np.random.default_rng(seed).permutation(clips))
    ) == SkeletonNormalizer.fit(clips)


def test_conforming_clip_is_not_copied_and_retains_times():
    clip = make_clip(make_action("wave"))
    tracks = NORMALIZER.transform(clip).tracks
    assert np.shares_memory(tracks.positions, clip.tracks.positions)
    assert_array_equal(tracks.times, clip.tracks.times)


@pytest.mark.parametrize("action", ["wave", "bow", "kick"])
@pytest.mark.parametrize("axes", [(1, -1, -1), (-1, -1, 1), (1, -1, 1), (-1, -1, -1)])
def test_inverted_y_is_never_mirrored(action, axes):
    positions = make_action(action, 5)
    result = normalize_positions(NORMALIZER, positions * axes)
    assert any(
        np.array_equal(result, positions * rotation) for rotation in ((1, 1, 1), (-1, 1, -1))
    )


@pytest.mark.parametrize("seed", range(5))
def test_anatomy_distinguishes_reflection_from_rotation(seed):
    rotation = Rotation.from_euler("y", np.random.default_rng(seed).uniform(0, 6)).as_matrix()
    squat = make_action("squat", seed)
    positions = (squat - squat[0, 0]) @ rotation
    for axes in ((1, -1, -1), (1, -1, 1)):
        assert_array_equal(normalize_positions(NORMALIZER, positions * axes), positions)


def test_reflected_training_clips_are_converted_to_the_majority():
    squats = [make_action("squat", seed)[8:12] for seed in range(5)]
    mixed = squats[:3] + [positions * (1, 1, -1) for positions in squats[3:]]
    normalizer = SkeletonNormalizer.fit([make_clip(positions) for positions in mixed])
    for positions, expected in zip(mixed, squats, strict=True):
        assert_array_equal(normalize_positions(normalizer, positions), expected)


def test_inverted_minority_is_corrected_unless_it_forms_a_class():
    down = [make_clip(make_action(a, 7) * (1, -1, -1), label=a) for a in ("wave", "bow", "kick")]
    assert SkeletonNormalizer.fit(make_clips() + down).up == 1
    assert (
        SkeletonNormalizer.fit(
            make_clips() + [replace(clip, label="handstand") for clip in down]
        ).up
        == 0
    )


def test_arbitrary_orientations_have_no_up_direction():
    rotations = Rotation.from_euler("z", np.linspace(0, 6, 21)[:, None]).as_matrix()
    assert (
        SkeletonNormalizer.fit(
            [make_clip((make_action("wave") @ rotation)[..., :2]) for rotation in rotations]
        ).up
        == 0
    )


@pytest.mark.parametrize("aspect_ratio", [16 / 9, 1, 3 / 4, 9 / 16])
@pytest.mark.parametrize("action", ["wave", "squat"])
def test_result_is_invariant_to_aspect_ratio(action, aspect_ratio):
    normalizer, positions = SkeletonNormalizer.fit(IMAGE_CLIPS), make_action(action, 3)
    expected, other = (
        normalize_positions(normalizer, to_mediapipe(positions, s), MEDIAPIPE)
        for s in (4 / 3, aspect_ratio)
    )
    assert expected.shape[2] == 2
    assert_allclose(other - other[:1, :1], expected - expected[:1, :1], atol=1e-9)


def test_pixel_and_normalized_coordinates_are_interchangeable():
    fractions = to_mediapipe(make_action("wave", 3), 16 / 9)[..., :2]
    in_pixels = make_clips(lambda p: to_mediapipe(p, 4 / 3)[..., :2] * (640, 480), joints=MEDIAPIPE)
    for normalizer in (SkeletonNormalizer.fit(IMAGE_CLIPS), SkeletonNormalizer.fit(in_pixels)):
        pixels = normalize_positions(normalizer, fractions * (1280, 720), MEDIAPIPE)
        assert_allclose(pixels / 720, normalize_positions(normalizer, fractions, MEDIAPIPE))


def test_only_estimated_depth_is_dropped():
    in_pixels = make_clips(lambda p: to_mediapipe(p, 4 / 3) * 480, joints=MEDIAPIPE)
    world = SkeletonNormalizer.fit(make_clips(to_mediapipe, joints=MEDIAPIPE))
    assert (
        SkeletonNormalizer.fit(IMAGE_CLIPS).axes,
        SkeletonNormalizer.fit(in_pixels).axes,
        world.axes,
    ) == (2, 2, 3)
    with pytest.raises(HarflowError, match="2D, where 3D is expected"):
        world.transform(IMAGE_CLIPS[0])


def test_constant_z_is_dropped():
    flat, positions = (
        SkeletonNormalizer.fit(make_clips(lambda p: p * (1, 1, 0))),
        make_action("wave"),
    )
    assert flat == SkeletonNormalizer.fit(make_clips(lambda p: p[..., :2]))
    assert_array_equal(normalize_positions(flat, positions * (1, 1, 0)), positions[..., :2])
    with pytest.raises(HarflowError, match="2D, where 3D is expected"):
        normalize_positions(NORMALIZER, positions * (1, 1, 0))


def test_required_joints_depend_on_training_visibility():
    def make_occlusion(*parts):
        hidden = np.array([not joint.endswith(parts) for joint in MEDIAPIPE])
        return lambda p: np.where(hidden[:, None], np.nan, to_mediapipe(p, 4 / 3))

    occlude_limbs = make_occlusion("nose", "eye", "ear", "shoulder")
    full_body, upper_body = (
        SkeletonNormalizer.fit(IMAGE_CLIPS),
        SkeletonNormalizer.fit(make_clips(occlude_limbs, joints=MEDIAPIPE)),
    )
    assert (
        normalize_positions(upper_body, occlude_limbs(make_action("bow")), MEDIAPIPE).shape[1] == 33
    )
    for normalizer, occlude in [
        (full_body, occlude_limbs),
        (full_body, make_occlusion("nose")),
        (upper_body, make_occlusion("hip", "knee", "ankle")),
        (load_format_1(MEDIAPIPE, -1), make_occlusion("nose")),
    ]:
        with pytest.raises(
            HarflowError, match=r"too few of the model's joints are visible: \d+ of 33"
        ):
            normalize_positions(normalizer, occlude(make_action("bow")), MEDIAPIPE)


def test_another_layout_is_accepted_if_it_has_enough_joints():
    positions = make_action("wave")
    names = [joint for joint in JOINTS if joint not in ("neck", "hip_centre")]
    assert_allclose(
        normalize_positions(NORMALIZER, select_joints(positions, JOINTS, names), names),
        positions,
        atol=0.03,
    )
    arms = [joint for joint in JOINTS if joint.endswith(("shoulder", "elbow", "wrist"))]
    with pytest.raises(HarflowError, match="another joint layout: it lacks left_hip"):
        normalize_positions(NORMALIZER, select_joints(positions, JOINTS, arms), arms)


def test_missing_numbered_joints_are_rejected():
    with pytest.raises(HarflowError, match="another joint layout: it lacks joint_14"):
        normalize_positions(
            SkeletonNormalizer.fit(make_clips(joints=None)), make_action("wave")[:, :14], None
        )


def test_format_1_mirrors_y_and_retains_mediapipe_depth():
    positions = make_action("wave")
    result = normalize_positions(load_format_1(JOINTS, 1), positions * (1, -1, -1))
    assert_array_equal(result, positions * (1, 1, -1))

    normalizer, upright = load_format_1(MEDIAPIPE, -1), to_mediapipe(positions, 9 / 16)
    with_depth, flat = (
        normalizer.transform(make_clip(upright[..., :axes], joints=MEDIAPIPE)).skeleton
        for axes in (3, 2)
    )
    assert_array_equal(with_depth.positions, upright)
    assert_array_equal(
        *(
            np.concatenate([*describe_skeleton(skeleton).values()])
            for skeleton in (with_depth, flat)
        )
    )
    with pytest.raises(HarflowError, match="trained with MediaPipe's z"):
        compute_curve(flat, "positions")


def test_check_reports_clips_with_other_joints():
    mismatched = make_clip(
        make_action("wave", 9)[:, 1:], label="wave", subject=0, joints=JOINTS[1:]
    )
    result = harflow.check(harflow.Dataset("mixed", [*make_clips(), mismatched]))
    assert any("other joints than most clips have (hip_centre)" in w for w in result.warnings)
