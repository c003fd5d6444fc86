"""What `kernel` does beyond plain clips: tempo, hidden legs, and more clips than it keeps."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy.optimize import minimize

import harflow
from harflow import HarflowError
from harflow.datasets.user_dataset import read_dataset
from harflow.features.blocks import dequantize_halves, make_block, quantize_blocks
from harflow.features.skeleton.descriptors import UPPER, descriptors
from harflow.models import classifier
from harflow.models.ridge import training
from harflow.models.ridge.nystroem import NystroemSolver
from harflow.models.weighting import MIN_WEIGHT, combine_weighted, fit_weights, softmax
from harflow.preprocessing.kinematic_tree import strip_side
from harflow.preprocessing.normalization import SkeletonNormalizer
from harflow.utils import memory, parallel
from harflow.utils.arrays import select_rows, stack_rows


def split_last_subject(clips):
    last = clips[-1].subject
    return [c for c in clips if c.subject != last], [c for c in clips if c.subject == last]


def mask_joints(clip, *parts):
    hidden = np.array([strip_side(joint) in parts for joint in clip.tracks.layout.joints])
    positions = np.where(hidden[:, None], np.nan, clip.tracks.positions)
    return replace(clip, tracks=replace(clip.tracks, positions=positions))


def set_frame_rate(clip, fps, label):
    tracks = harflow.Tracks.from_numpy(clip.tracks.positions, clip.tracks.layout, fps=fps)
    return harflow.Clip(f"{clip.id} {label}", label, clip.subject, tracks=tracks)


def test_the_same_poses_at_another_tempo_are_told_apart(dataset):
    waves = [clip for clip in dataset if clip.label == "wave"]
    train, test = split_last_subject(
        [set_frame_rate(c, *tempo) for c in waves for tempo in ((30, "fast"), (10, "slow"))]
    )
    model = harflow.make_model("kernel").fit(train)
    assert model.state_["tempo_weight"] > 0
    assert model.score(test) == 1
    median_fps = float(np.exp(model.state_["log_fps"]))
    untimed, timed = (set_frame_rate(test[0], fps, "") for fps in (None, median_fps))
    assert_allclose(*model.predict_proba([untimed, timed]), atol=1e-4)


def test_the_upper_blocks_are_the_same_without_legs_and_hips(dataset):
    whole, cut = (
        descriptors(mask_joints(dataset[0], *p).tracks) for p in ((), ("hip", "knee", "ankle"))
    )
    assert (whole["legs"], cut["legs"]) == (4, 0)
    for name in (name for name in whole if name.startswith(UPPER)):
        assert_allclose(cut[name], whole[name], atol=0 if "step" in name else 1, rtol=1e-4)


def test_a_saved_model_labels_clips_without_legs(dataset, tmp_path):
    train, test = split_last_subject([clip for clip in dataset if clip.label != "kick"])
    harflow.save_model(harflow.make_model("kernel").fit(train), tmp_path / "model")
    model, hidden = (
        harflow.load_model(tmp_path / "model"),
        [mask_joints(c, "knee", "ankle") for c in test],
    )
    assert model.score(hidden) >= 0.8
    assert_allclose(
        model.predict_proba(hidden + test)[len(test) :], model.predict_proba(test), atol=1e-4
    )


def test_the_nystroem_solver_is_as_accurate_as_the_exact_one_and_uses_all_clips():
    random = np.random.default_rng(0)
    targets, subjects = np.arange(2600) % 4, (np.arange(2600) // 100).astype(str)
    points = random.normal(size=(4, 12))[targets] + 1.2 * random.normal(size=(2600, 12))
    features = stack_rows((make_block("a", point[:9], point[9:]) for point in points), len(points))
    stored, tested = (
        select_rows(features, np.arange(600)),
        select_rows(features, np.arange(600, 2600)),
    )
    support = training.sample_stratified(targets[:600], 60)

    def measure_accuracy(clips, indices):
        state = training.fit_ridge(
            select_rows(stored, clips), targets[clips], subjects[clips], "never", 0.03, indices
        )
        support_rows = select_rows(stored, clips if indices is None else indices)
        return np.mean(
            training.predict_with_novelty(tested, support_rows, state)[0].argmax(axis=1)
            == targets[600:]
        )

    approximate = measure_accuracy(np.arange(600), support)
    assert approximate > measure_accuracy(np.arange(600), None) - 0.005
    assert approximate > measure_accuracy(support, None) + 0.01


@pytest.mark.parametrize("excluded", [[], [1], [0, 2], [1, 7]])
def test_nystroem_hold_out_equals_ridge_on_the_remaining_rows(excluded):
    random = np.random.default_rng(0)
    kernel, responses = random.normal(size=(60, 5)), random.normal(size=(60, 2))
    groups, mask = np.arange(60) // 10 % 3, np.arange(5) != 3
    solver = NystroemSolver(0.5 * np.eye(5))
    for batch in np.split(np.arange(60), 6):
        solver.add_rows(groups[batch[0]], kernel[batch], responses[batch])
    rows = ~np.isin(groups, excluded)
    design, expected = kernel[rows][:, mask], np.zeros((5, 2))
    gram = design.T @ design + 0.5 * np.eye(4)
    expected[mask] = np.linalg.solve(gram, design.T @ responses[rows])
    for _ in range(2):  # Solving leaves the accumulated sums unchanged.
        assert_allclose(solver.fit_coefficients(excluded, mask), expected, atol=1e-12)


def test_a_sample_holds_the_rarest_class():
    targets = np.array([0] * 500 + [1] + [2] * 499)
    assert np.bincount(targets[training.sample_stratified(targets, 11)]).tolist() == [5, 1, 5]


def test_what_cannot_fit_is_refused_with_the_limit_before_any_work(monkeypatch):
    assert 1e8 < memory.get_memory_limit() < 1e14
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 6e9)
    harflow.make_model("kernel").check_size(50_000)
    with pytest.raises(HarflowError, match=r"90000 clips.*the limit here is 6\.0 GB"):
        harflow.make_model("kernel").fit([harflow.Clip("unread")] * 90_000)
    with pytest.raises(HarflowError, match=r"9000 are kept \(kept_clips\)"):
        harflow.make_model("kernel", kept_clips=9000).check_size(9000)
    with pytest.raises(HarflowError, match=r"needs about 8\.0 GB"):
        stack_rows([{"wide": np.zeros(10**5)}], 10**4)


def test_bytes_keep_a_block_to_half_a_step():
    even, odd = np.linspace(-3, 1, 50), np.linspace(0, 0.1, 7)
    actual = dequantize_halves(quantize_blocks(make_block("a", even[None], odd[None])), "a")
    assert_allclose(np.hstack(actual)[0], np.hstack([even, odd]), atol=1.5 / 127 + 1e-6)


@pytest.mark.parametrize("noise", [0.1, 1, 30])
def test_newtons_weights_are_the_best(noise):
    random, targets = np.random.default_rng(0), np.arange(60) % 3
    scores = np.multiply.outer([1, 0.3, -1], np.eye(3)[targets]) + noise * random.normal(
        size=(3, 60, 3)
    )
    smoothed = (np.eye(3)[targets] * 60 + 1 / 3) / 61

    def compute_loss(weights):
        return -(smoothed * np.log(softmax(combine_weighted(scores, weights)) + 1e-300)).sum() / 60

    weights, actual = fit_weights(scores, targets)
    assert actual == pytest.approx(compute_loss(weights))
    assert actual < minimize(compute_loss, np.ones(3), bounds=[(MIN_WEIGHT, None)] * 3).fun + 1e-4


def test_several_processes_give_the_same_features(dataset, recordings, monkeypatch):
    monkeypatch.setenv("HARFLOW_CACHE_GB", "0")
    model = harflow.make_model("kernel")
    classifier.fit_preprocessor(model, dataset.clips)
    serial = classifier.extract_training_features(model, dataset.clips)
    monkeypatch.setenv("HARFLOW_WORKERS", "2")
    monkeypatch.setattr(parallel, "MIN_ITEMS_FOR_PROCESSES", 1)
    monkeypatch.setattr(parallel, "PROCESS_BATCH_SIZE", 5)
    monkeypatch.chdir(recordings)
    clips = harflow.load_dataset(".").clips
    assert SkeletonNormalizer.fit(clips) == model.preprocessor_.normalizer
    assert_equal(classifier.extract_training_features(model, clips), serial)


def test_several_processes_name_a_bad_file_as_one_does(recordings, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(recordings, tmp_path / "clips"))
    next(path for path in Path().rglob("*.csv") if path.name != "clips.csv").write_text("a,b\n1,2")
    serial = read_dataset(Path(), ["skeleton"])
    monkeypatch.setenv("HARFLOW_WORKERS", "2")
    monkeypatch.setattr(parallel, "MIN_ITEMS_FOR_PROCESSES", 1)
    concurrent = read_dataset(Path(), ["skeleton"])
    assert (len(concurrent.clips), concurrent.problems) == (17, serial.problems)


@pytest.mark.parametrize("individuals", [1, 2])
@pytest.mark.parametrize("axes", [2, 3])
def test_a_clips_features_do_not_depend_on_its_batch(dataset, individuals, axes):
    clips = []
    for clip in dataset.clips[:5]:
        positions = clip.tracks.positions[..., :axes]
        both = np.concatenate([positions, positions[::-1] + 1], axis=1)[:, :individuals]
        clips.append(harflow.Tracks.from_numpy(both, clip.tracks.layout))
    assert_equal(
        descriptors.compute_batch([[one] for one in clips], {}), [*map(descriptors, clips)]
    )
