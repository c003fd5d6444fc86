"""The learning curve, permutation importance, the probabilities and the methods paragraph."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from refresh import ROOT
from toy_results import Nearest, make_edge_case_timeline, make_limb_clips, make_scored_result

import harflow
from harflow import HarflowError, Layout
from harflow.datasets import demo_long, synthetic
from harflow.evaluation.learning_curve import make_subset_folds, summarize_curve
from harflow.io.keypoints.joints import COCO, MEDIAPIPE
from harflow.metrics.segmentation import build_event_table
from harflow.model_selection.splits import PROTOCOLS, make_folds
from harflow.models.registry import MODELS
from harflow.preprocessing.body_parts import list_body_parts, swap_body_parts
from harflow.preprocessing.kinematic_tree import build_tree
from harflow.report import explanations, methods
from harflow.report.figures import plot_learning_curves
from harflow.report.single import TABLES


@pytest.fixture(scope="module")
def explained():
    return harflow.evaluate(Nearest(), make_limb_clips("right arm", subjects=5), explain="quick")


@pytest.mark.parametrize(("limb", "axes"), [("right arm", 3), ("right leg", 2)])
def test_the_discriminative_limb_is_the_most_important(limb, axes):
    clips = make_limb_clips(limb, takes=3, axes=axes)
    result = harflow.evaluate(harflow.make_model("kernel"), clips, "half-1", explain="quick")
    losses = {part["part"]: part["loss"] for part in result.details["body_parts"]["parts"]}
    assert losses.pop(limb) > 0.5
    assert max(losses.values()) < 0.15
    assert explanations.summarize_body_parts(result) == f"kernel relies most on: {limb}."


def test_a_users_model_is_explained_and_parts_that_it_never_reads_lose_nothing(explained):
    losses = {part["part"]: part["loss"] for part in explained.details["body_parts"]["parts"]}
    assert losses["right arm"] > 0.5
    assert {losses[part] for part in ("head", "left arm", "left leg", "right leg")} == {0}
    curve = explained.details["learning_curve"]
    assert (curve["subjects"], curve["scores"][-1]) == ([1, 2, 4], explained.accuracy)


@pytest.mark.parametrize("train_subjects", [None, ["0", "1", "2", "3"]])
def test_no_model_is_tested_on_a_subject_that_it_was_trained_on(train_subjects):
    Nearest.calls.clear()
    harflow.evaluate(
        Nearest(), make_limb_clips("right arm", 6, 1), train_subjects=train_subjects, explain="full"
    )
    assert {len(trained) for trained, _ in Nearest.calls} == {1, 2, 3, 4 if train_subjects else 5}
    assert not any(trained & tested for trained, tested in Nearest.calls)
    assert not train_subjects or set().union(*(trained for trained, _ in Nearest.calls)) == {
        0,
        1,
        2,
        3,
    }


@pytest.mark.parametrize("name", ["pose", "fusion"])
def test_models_of_video_that_read_a_body_are_explained(quick_model, dataset, name):
    result = harflow.evaluate(quick_model(name), dataset, "half-1", explain="quick")
    losses = {part["part"]: part["loss"] for part in result.details["body_parts"]["parts"]}
    assert len(losses) == 6 and any(losses.values())


def test_a_quick_explanation_trains_no_more_models_on_large_data(monkeypatch):
    monkeypatch.setattr("harflow.evaluation.cross_validation.MAX_SMALL_CLIPS", 10)
    details = harflow.evaluate(Nearest(), make_limb_clips("right arm"), explain="quick").details
    assert "body_parts" in details and "learning_curve" not in details


def test_explaining_changes_no_prediction(explained):
    plain = harflow.evaluate(Nearest(), make_limb_clips("right arm", subjects=5))
    assert plain.predictions.equals(explained.predictions)
    assert not {"learning_curve", "body_parts"} & set(plain.details)
    with pytest.raises(HarflowError, match="explain must be"):
        harflow.evaluate(Nearest(), [], explain=True)


@pytest.mark.parametrize("subjects", range(2, 24))
def test_each_point_of_a_curve_tests_every_subject_once(subjects):
    table = pd.DataFrame({"group": map(str, range(subjects))})
    by_size = make_subset_folds(table, make_folds("loso", table["group"]), (1 / 4, 1 / 2), 3)
    assert set(by_size) == {(subjects - 1) // 4, (subjects - 1) // 2} - {0}
    for size, folds in by_size.items():
        assert sorted(name for fold in folds for name in fold.test) == sorted(table["group"])
        assert {len(set(fold.train) - set(fold.test)) for fold in folds} == {size}


def test_data_too_small_for_a_curve_is_still_evaluated():
    clips = make_limb_clips("right arm", subjects=4, takes=1)
    unnamed = [replace(clip, subject="") for clip in clips]
    single_class_subjects = [clip for clip in clips if clip.label == f"c{int(clip.subject) % 2}"]
    for model, data in ((harflow.Kernel(), unnamed), (Nearest(), single_class_subjects)):
        assert "learning_curve" not in harflow.evaluate(model, data, explain="quick").details


@pytest.mark.parametrize(
    ("correct", "verdict"),
    [
        (([20, 22, 24], [45, 45, 45]), "would probably help"),
        (([30, 45, 45], [45, 45, 45]), "could be chance"),
        (([44, 45, 46], [45, 45, 45]), "no clear gain"),
        (([20, 22, 24], [50, 50, 50]), "little left"),
    ],
)
def test_the_answer_to_whether_more_subjects_would_help(explained, correct, verdict):
    by_size = {
        size: make_scored_result(dict(zip("xyz", counts, strict=True)), 50).predictions
        for size, counts in zip((1, 2), correct, strict=True)
    }
    result = replace(explained, details={"learning_curve": summarize_curve(by_size)})
    assert verdict in explanations.summarize_learning_curve(result)


def test_a_timelines_curve_is_of_event_f1():
    clips = demo_long.make_recordings(subjects=3, takes=1, seconds=20)
    by_size = {
        size: build_event_table(clips, [clip.intervals[:count] for clip in clips], "1")
        for size, count in ((1, 0), (2, None))
    }
    curve = summarize_curve(by_size)
    assert (curve["scores"], curve["gain"], curve["interval"]) == ([0, 1], 1, [1, 1])


@pytest.mark.parametrize(
    ("joints", "expected"),
    [
        (COCO, ["head", "trunk", "left arm", "right arm", "left leg", "right leg"]),
        (MEDIAPIPE, ["head", "trunk", "left arm", "right arm", "left leg", "right leg"]),
        (["snout", "tail_base", "tail_end"], ["snout", "tail_base", "tail_end"]),
        ([f"{name}_{n}" for name in ("tail", "fin") for n in range(5)], ["tail", "fin"]),
        ([f"j_{n}" for n in range(9)], ["j_0 to j_1", *(f"j_{n}" for n in range(2, 9))]),
    ],
)
def test_any_body_has_parts(joints, expected):
    assert list(list_body_parts(build_tree(Layout(joints)))) == expected


def test_a_swapped_part_is_rotated_and_scaled_to_its_new_body_and_gaps_stay():
    first, _, donor, *_ = make_limb_clips("right arm", subjects=1)
    positions = first.tracks.positions.copy()
    positions[0], positions[5, 0, -1] = np.nan, np.nan
    arm = list_body_parts(build_tree(first.tracks.layout))["right arm"]
    tracks = replace(first.tracks, positions=positions)
    rotated = replace(
        donor.tracks, positions=3 * donor.tracks.positions[..., [2, 1, 0]] * (1, 1, -1)
    )
    (plain,), (other,) = (
        swap_body_parts(tracks, source, [arm], True) for source in (donor.tracks, rotated)
    )
    assert_allclose(other.positions, plain.positions, atol=1e-6)
    assert (np.isnan(plain.positions) == np.isnan(positions)).all()
    moved = np.nanmax(np.abs(plain.positions - positions), axis=(0, 1, 3)) > 0
    assert np.array(synthetic.JOINTS)[moved].tolist() == ["right_elbow", "right_wrist"]


def test_predictions_hold_the_probabilities_of_all_classes():
    clips = make_limb_clips("right arm")
    clips[0] = replace(clips[0], label="rare")
    rows = harflow.evaluate(Nearest(), clips).predictions
    probabilities = rows.filter(like="probability:").rename(
        columns=lambda name: name.partition(":")[2]
    )
    assert sorted(probabilities) == ["c0", "c1", "c2", "rare"]
    assert_allclose(probabilities.to_numpy().sum(axis=1), 1)
    assert probabilities.idxmax(axis=1).tolist() == rows["predicted"].tolist()
    assert probabilities.max(axis=1).tolist() == rows["confidence"].tolist()
    assert (probabilities["rare"][rows["subject"] == "0"] == 0).all()


def test_the_methods_paragraph_has_the_protocol_the_settings_and_the_versions(tmp_path):
    clips = make_limb_clips("right arm", takes=1)
    result = harflow.evaluate(harflow.make_model("kernel", mirror="never"), clips)
    harflow.write_report(result, clips, tmp_path)
    text = (tmp_path / "methods.txt").read_text("utf-8")
    assert text == methods.format_methods(harflow.Result.load(tmp_path)) + "\n"
    facts = ["mirror = never", "9 clips of 3 classes from 3 subjects", "subject-out, 3 folds"]
    facts += [f"harflow {harflow.__version__}", f"NumPy {np.__version__}"]
    assert [
        fact for fact in [*facts, f"({result.metrics['correct']} of 9"] if fact not in text
    ] == []
    assert "PyTorch" not in text


def test_all_protocols_have_a_methods_sentence():
    assert set(methods.SPLITS) == {*PROTOCOLS, "chosen"}


def test_the_manual_names_every_key_column_and_file(explained):
    documented = set(re.findall(r"`([\w.]+)", (ROOT / "docs/outputs.md").read_text("utf-8")))
    timeline = make_edge_case_timeline()
    used = {*explained.metrics, *explained.predictions, *TABLES, *explained.get_writers()}
    used |= {*timeline.metrics, *timeline.predictions, *timeline.metrics["classes"]["<i>"]}
    assert {name.partition(":")[0] for name in used} - documented == set()


def test_no_note_lies_under_the_legend_of_the_learning_curves(explained):
    figure = plot_learning_curves([replace(explained, model=name) for name in MODELS])
    figure.draw_without_rendering()
    legend = figure.axes[0].get_legend().get_window_extent()
    assert not any(legend.overlaps(note.get_window_extent()) for note in figure.texts)
