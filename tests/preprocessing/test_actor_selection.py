"""Selection of the primary actor and of a pair, and the invariances of a pair's features."""

from dataclasses import replace

import numpy as np
import pytest
from figures import FRAMES, make_action, make_clip, make_clips, mask_outside, shift_x
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import harflow
from harflow import HarflowError
from harflow.checks.keypoints import summarize_keypoints
from harflow.datasets.synthetic import JOINTS
from harflow.features.skeleton.curves import CURVES, compute_pair_curve
from harflow.features.skeleton.descriptors import describe_pair
from harflow.preprocessing.actor_selection import score_primary_actor
from harflow.preprocessing.normalization import SkeletonNormalizer


def select_names(normalizer, **individuals):
    individuals = {
        name: positions[..., : normalizer.axes] for name, positions in individuals.items()
    }
    clip = make_clip(*individuals.values(), names=list(individuals))
    return normalizer.transform(clip).tracks.individuals


def make_interaction(label, seed):
    """Return a pair whose class depends only on their relative positions."""
    path = {"approach": (2.5, 1), "depart": (-1, -2.5)}[label]
    pair = [make_action(None, seed), shift_x(make_action(None, seed + 50), *path)]
    return make_clip(*pair[:: (-1) ** seed], label=label, subject=seed)


PAIRS = [make_interaction(label, seed) for seed in range(4) for label in ("approach", "depart")]
NORMALIZER_3D = SkeletonNormalizer.fit(make_clips())
NORMALIZER_2D = SkeletonNormalizer.fit(make_clips(lambda p: p[..., :2]))
BYSTANDERS = {
    "stationary": shift_x(make_action(None, 1), 1.5),
    "passing": shift_x(make_action("kick", 1), -2, 2),
    "brief": mask_outside(shift_x(make_action("jump", 1), 1.5), 3, 10),
    "invisible": mask_outside(make_action("jump", 1), 0, 0),
}


@pytest.mark.parametrize("normalizer", [NORMALIZER_3D, NORMALIZER_2D], ids=["3D", "2D"])
@pytest.mark.parametrize("other", BYSTANDERS)
@pytest.mark.parametrize("action", ["wave", "bow", "kick"])
def test_primary_actor_is_selected(normalizer, other, action):
    assert select_names(normalizer, other=BYSTANDERS[other], ana=make_action(action, 2)) == ("ana",)
    assert select_names(normalizer, ana=make_action(action, 2), other=BYSTANDERS[other]) == ("ana",)


def test_distant_individual_is_not_ambiguous():
    assert select_names(
        NORMALIZER_2D, far=0.4 * shift_x(make_action("kick"), 3), ana=make_action("wave")
    ) == ("ana",)


def test_walker_is_selected_only_if_walking_is_a_class():
    walks = [make_clip(shift_x(make_action(None, seed), -1, 1), label="walk") for seed in range(2)]
    people = {
        "walker": shift_x(make_action(None), -2, 2),
        "stander": shift_x(make_action(None, 1), 1),
    }
    assert select_names(SkeletonNormalizer.fit(make_clips() + walks), **people) == ("walker",)
    assert select_names(NORMALIZER_3D, **people) == ("stander",)


@pytest.mark.parametrize("normalizer", [NORMALIZER_3D, NORMALIZER_2D], ids=["3D", "2D"])
def test_ambiguous_actor_error_names_both_individuals(normalizer):
    with pytest.raises(HarflowError, match=r"ana and ben perform about equally.*--individual"):
        select_names(
            normalizer,
            ana=make_action("wave"),
            cy=BYSTANDERS["passing"],
            ben=shift_x(make_action("bow", 2), 1),
        )


def test_renamed_track_is_merged_before_selection():
    wave = make_action("wave")
    clip = make_clip(
        mask_outside(wave, 11, FRAMES), BYSTANDERS["stationary"], mask_outside(wave, 0, 11)
    )
    assert_array_equal(NORMALIZER_3D.transform(clip).skeleton.positions, wave)
    assert np.isnan(clip.tracks.positions[11:, 2]).all()


def test_pair_mode_needs_a_majority_of_persistent_pairs():
    brief_visits = [make_clip(make_action("wave"), BYSTANDERS["brief"])] * 3
    assert SkeletonNormalizer.fit(PAIRS + make_clips()[:7]).individuals == 2
    assert SkeletonNormalizer.fit(PAIRS + make_clips()[:8]).individuals == 1
    assert SkeletonNormalizer.fit(brief_visits).individuals == 1
    assert summarize_keypoints(PAIRS)[1].startswith("pairs: 8 of 8 clips")


def test_pair_retains_its_order_and_excludes_a_third():
    people = {"ben": shift_x(make_action("kick"), 1), "ana": make_action("wave")}
    for third in (
        shift_x(make_action(None), -3),
        shift_x(make_action(None), -5, 5),
        BYSTANDERS["brief"],
    ):
        assert select_names(SkeletonNormalizer.fit(PAIRS), cy=third, **people) == ("ben", "ana")


def test_single_individual_is_rejected_unless_in_training():
    alone = make_clip(make_action("wave"))
    with pytest.raises(HarflowError, match="learned from pairs, and the clip shows one"):
        SkeletonNormalizer.fit(PAIRS).transform(alone)
    with pytest.raises(HarflowError, match="fewer than 2 frames show individual 1"):
        SkeletonNormalizer.fit(PAIRS).transform(
            make_clip(make_action("wave"), BYSTANDERS["invisible"])
        )
    tracks = SkeletonNormalizer.fit([*PAIRS, alone]).transform(alone).tracks
    assert np.isfinite(compute_features(tracks, "descriptors")).all()
    assert np.isfinite(compute_features(tracks, "positions")).all()


def compute_features(tracks, name):
    if name == "descriptors":
        return np.concatenate([*describe_pair(tracks).values()]).astype(float)
    return compute_pair_curve(tracks, name)[0]


def compute_relative_error(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(a)


def make_kick_and_bow():
    return make_clip(
        make_action("kick"), mask_outside(shift_x(make_action("bow", 1), 2, 1), 2, 18)
    ).tracks


@pytest.mark.parametrize("name", ["descriptors", *CURVES])
def test_pair_features_are_invariant_to_order_position_heading_and_unit(name):
    tracks = make_kick_and_bow()
    assert_array_equal(
        compute_features(tracks.select_individuals("1", "0"), name), compute_features(tracks, name)
    )
    rotation = Rotation.from_euler("y", 2).as_matrix()
    transformed = replace(tracks, positions=tracks.positions @ rotation * 1000 + 70)
    assert (
        compute_relative_error(compute_features(tracks, name), compute_features(transformed, name))
        < 2e-3
    )


@pytest.mark.parametrize("seed", range(5))
def test_top_view_pair_features_are_invariant_to_order_and_heading(seed):
    random = np.random.default_rng(seed)
    positions = random.normal(size=(random.integers(4, 99), 2, random.integers(2, 9), 2))
    positions[2:][random.random(positions[2:].shape[:3]) < 0.3] = np.nan
    rotation = Rotation.from_euler("z", random.uniform(0, 6)).as_matrix()[:2, :2]
    one, other = (harflow.Tracks.from_numpy(p) for p in (positions, positions[:, ::-1] @ rotation))
    assert (
        compute_relative_error(
            compute_features(one, "descriptors"), compute_features(other, "descriptors")
        )
        < 2e-3
    )
    assert np.isfinite(compute_features(one, "positions")).all()


def test_mirroring_preserves_even_blocks_and_negates_odd_blocks():
    tracks = make_kick_and_bow()
    swapped = [*range(3), *range(9, len(JOINTS)), *range(3, 9)]
    mirrored = describe_pair(
        replace(tracks, positions=tracks.positions[:, :, swapped] * (-1, 1, 1))
    )
    for name, half in describe_pair(tracks).items():
        sign = -1 if name.endswith("odd") else 1
        assert (
            compute_relative_error(half.astype(float), sign * mirrored[name].astype(float)) < 1e-2
        ), name


@pytest.mark.parametrize("name", ["kernel", "svm-positions"])
def test_models_learn_relative_motion(name, tmp_path):
    harflow.save_model(harflow.make_model(name).fit(PAIRS[:6]), tmp_path / "pairs.harflow")
    model = harflow.load_model(tmp_path / "pairs.harflow")
    swapped = [replace(clip, tracks=clip.tracks.select_individuals("1", "0")) for clip in PAIRS[6:]]
    assert list(model.predict(PAIRS[6:])) == ["approach", "depart"]
    assert_allclose(model.predict_proba(swapped), model.predict_proba(PAIRS[6:]))


def test_sbu_accuracy_on_five_folds(mirror):
    result = harflow.evaluate(harflow.make_model("kernel"), harflow.load_dataset("sbu"))
    assert len(result.predictions) == 282
    assert result.metrics["correct"] >= 275


@pytest.mark.parametrize("seed", range(4))
def test_actor_scores_follow_order_and_weights_and_ignore_units(seed):
    random = np.random.default_rng(seed)
    people = np.array([make_action("wave", seed), *BYSTANDERS.values()])
    order, weights = random.permutation(len(people)), random.uniform(1, 9, len(people))
    tracks = make_clip(*people).tracks
    scores = score_primary_actor(tracks)
    assert (scores.argmax(), scores[-1]) == (0, 0)
    assert_allclose(score_primary_actor(make_clip(*1000 * people[order]).tracks), scores[order])
    assert_allclose(score_primary_actor(tracks, weights=list(weights)), weights * scores)
    assert score_primary_actor(tracks, allow_travel=True)[2] > 10 * scores[2]
