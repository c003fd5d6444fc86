"""Every clip model answers `(none)` for what shows none of its classes."""

from dataclasses import replace

import numpy as np
import pytest
from stored_files import FORMAT_1, make_stored_clip

import harflow
from harflow import Clip, HarflowError, Skeleton
from harflow.io.video.reader import read_frames
from harflow.models import classifier
from harflow.models.classifier import DEFAULT_RULE, Model
from harflow.models.registry import MODELS

NONE = "(none)"
RANDOM = np.random.default_rng(0)


def read_all_frames(clip):
    return read_frames(clip.video, 99, lambda frame: frame)[0]


def transform_clip(clip, positions, frames):
    skeleton = Skeleton(positions(clip.skeleton.positions), clip.skeleton.layout)
    return Clip(
        "", skeleton=skeleton, video=frames(read_all_frames(clip)).clip(0, 255).astype(np.uint8)
    )


def make_noise(clip):
    return transform_clip(
        clip, lambda p: RANDOM.random(p.shape), lambda f: 256 * RANDOM.random(f.shape)
    )


def make_blank(clip, value=np.nan):
    return transform_clip(clip, lambda p: np.full_like(p, value), np.zeros_like)


def make_static(clip, at=0):
    """One frame throughout, with a tracker's jitter and a camera's noise."""
    return transform_clip(
        clip,
        lambda p: p[at] + RANDOM.normal(0, 0.01, p.shape),
        lambda f: f[at] + RANDOM.normal(0, 2, f.shape),
    )


@pytest.mark.parametrize(
    "name", [name for name in MODELS if issubclass(MODELS[name], harflow.Model)]
)
def test_noise_blank_input_and_stillness(quick_model, dataset, name, tmp_path):
    if MODELS[name].name in ("pose", "video"):
        pytest.skip("the pose networks are not here")
    harflow.save_model(quick_model(name).fit(dataset.clips[:12]), tmp_path / "model")
    model, clip = harflow.load_model(tmp_path / "model"), dataset.clips[12]
    invalid = [make_noise(clip), make_static(clip), make_blank(clip), make_blank(clip, 0)]
    assert list(harflow.predict(model, invalid)) == [NONE] * 4
    assert set(model.predict(invalid[:2])) <= set(model.classes_)
    assert list(harflow.predict(model, dataset.clips[:3])) == list(model.predict(dataset.clips[:3]))


@pytest.mark.parametrize("name", ["kernel", "svm-positions", "backbone"])
def test_a_still_class_is_recognised(quick_model, dataset, name):
    def make_posture(clip):
        return replace(make_static(clip, 15), label="posture", subject=clip.subject)

    moving = [clip for clip in dataset if clip.label in ("wave", "kick")]
    postures = [make_posture(clip) for clip in dataset if clip.label == "bow" for _ in range(2)]
    model = quick_model(name).fit(moving + postures)
    new = make_posture(next(clip for clip in dataset if clip.label == "bow"))
    assert list(harflow.predict(model, [new, make_noise(new), make_blank(new)])) == [
        "posture",
        NONE,
        NONE,
    ]


def test_an_unseen_class_is_mostly_rejected_and_known_ones_are_not(mirror):
    clips, rates = list(harflow.load_dataset("utkinect")), []
    tested = [clip for clip in clips if int(clip.subject) % 2 == 0]
    for label in ("walk", "pick up", "throw"):
        training = [clip for clip in clips if clip not in tested and clip.label != label]
        rows = harflow.score(harflow.make_model("kernel").fit(training), tested).predictions
        rates.append(rows.groupby(rows["label"] == label)["rejected"].mean())
    in_distribution, novel = np.mean(rates, axis=0)
    assert in_distribution < 0.08 and novel > 0.7


def test_smooth_nonsense_is_unlike_every_class(dataset):
    model, skeleton = harflow.make_model("kernel").fit(dataset), dataset.clips[0].skeleton
    drifting = RANDOM.normal(0, 0.02, (10, *skeleton.positions.shape)).cumsum(axis=1)
    drifting += RANDOM.normal(0, 0.3, drifting[:, :1].shape)
    features = classifier.extract_features(
        model, [Clip("", skeleton=Skeleton(p, skeleton.layout)) for p in drifting]
    )
    assert model._detect_novelty(features).mean() >= 0.9


def test_an_evaluation_counts_best_guesses_and_what_would_be_rejected(dataset):
    outlier = replace(make_noise(dataset.clips[12]), id="noise", label="wave", subject="3")
    model = harflow.make_model("kernel")
    result = harflow.evaluate(model, [*dataset, outlier], train_subjects=["1", "2"])
    rows = result.predictions.set_index("clip")
    assert NONE not in set(rows["predicted"]) and rows.loc["noise", "rejected"]
    assert result.metrics["rejected"] == pytest.approx(rows["rejected"].mean(), abs=1e-6)
    tested = [*dataset.clips[12:], outlier]
    model.fit(dataset.clips[:12])
    assert list(harflow.predict(model, tested) == NONE) == list(rows["rejected"])
    assert harflow.score(model, tested).metrics["rejected"] == result.metrics["rejected"]


class NearestMean(Model):
    def describe(self, clip):
        return {"spread": clip.skeleton.positions.std(axis=0).ravel()}

    def learn(self, features, targets, subjects):
        (spread,) = features.values()
        return {"means": np.stack([spread[targets == k].mean(axis=0) for k in np.unique(targets)])}

    def variants(self, features):
        (spread,), (means,) = features.values(), self.state_.values()
        nearness = np.exp(-np.linalg.norm(spread[:, None] - means, axis=2))
        return {DEFAULT_RULE: nearness / nearness.sum(axis=1, keepdims=True)}


def test_a_users_model_gets_the_answer_too(dataset):
    model, clip = NearestMean().fit(dataset), dataset.clips[0]
    labels = harflow.predict(model, [clip, make_noise(clip), make_static(clip)])
    assert list(labels) == [*model.predict([clip]), NONE, NONE]


def test_the_answer_is_no_label(dataset):
    clips = [replace(clip, label=NONE) if clip.label == "bow" else clip for clip in dataset]
    model = harflow.make_model("kernel")
    for use in (model.fit, lambda clips: harflow.evaluate(model, clips)):
        with pytest.raises(HarflowError, match="call that class 'other'"):
            use(clips)


@pytest.mark.parametrize(
    ("trained", "seconds", "refused"),
    [(2, 29, False), (2, 31, True), (9, 44, False), (9, 46, True)],
)
def test_a_long_recording_is_pointed_to_timelines(dataset, trained, seconds, refused):
    def set_duration(clip, seconds):
        times = np.arange(len(clip.tracks)) * seconds / len(clip.tracks)
        return replace(clip, tracks=replace(clip.tracks, times=times))

    model = harflow.make_model("kernel").fit([set_duration(clip, trained) for clip in dataset])
    clip = dataset.clips[0]
    if not refused:
        assert list(harflow.predict(model, [set_duration(clip, seconds)])) == [clip.label]
    for use in (model.predict, lambda clips: harflow.predict(model, clips)) if refused else ():
        with pytest.raises(HarflowError, match=f"lasts {seconds} s.*timeline"):
            use([set_duration(clip, seconds)])


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("*.harflow")), ids=lambda path: path.stem)
def test_files_of_format_1_reject_what_they_can(path, monkeypatch):
    monkeypatch.chdir(FORMAT_1)
    model, clip = harflow.load_model(path), make_stored_clip(0)
    has_limits = path.stem in ("kernel", "backbone", "fusion")
    labels = harflow.predict(model, [clip, make_blank(clip), make_noise(clip), make_static(clip)])
    assert list(labels == NONE) == [False, True, has_limits, has_limits]
