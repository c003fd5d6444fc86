"""A result says what was left out, what was unobserved, and whether it is at chance level."""

from dataclasses import replace

import numpy as np
import pytest

import harflow
from harflow import HarflowError, Recording
from harflow.datasets.demo_long import make_recordings
from harflow.evaluation.chance import detect_chance_level
from harflow.evaluation.cross_validation import run_folds
from harflow.metrics.chance import CHANCE_ALARM
from harflow.model_selection import splits
from harflow.model_selection.clip_table import build_clip_table
from harflow.models.segmenter import Segmentation
from harflow.preprocessing.intervals import get_span


@pytest.fixture(scope="module")
def sessions():
    return make_recordings(subjects=3, takes=1, seconds=30)


@pytest.fixture(scope="module")
def timeline(sessions):
    return harflow.make_model("timeline").fit(sessions[:2])


def mark_unconfirmed(clip):
    first, *others = clip.intervals
    return replace(clip, intervals=[replace(first, confirmed=False), *others])


def test_an_unconfirmed_recording_is_on_neither_side_of_any_fold(sessions, monkeypatch):
    trained_ids = set()

    def fit(self, clips):
        trained_ids.update(clip.id for clip in clips)
        return self

    def segment(self, clips):
        return [Segmentation(list(clip.intervals), get_span(clip), []) for clip in clips]

    model = harflow.make_model("timeline")
    monkeypatch.setattr(type(model), "fit", fit)
    monkeypatch.setattr(type(model), "segment", segment)
    clips = [mark_unconfirmed(sessions[0]), *sessions[1:]]
    result = harflow.evaluate(model, clips)
    table = build_clip_table(clips)
    (predictions, _), _ = run_folds(
        model, clips, table, splits.make_folds("loso", table["group"]), {}, "none"
    )
    expected = {clip.id for clip in sessions[1:]}
    assert trained_ids == set(result.predictions["clip"]) == set(predictions["clip"]) == expected
    assert result.metrics["notes"] == splits.list_caveats(None, ["skeleton"], table)
    assert result.metrics["notes"][0].startswith("Left out 1 recording ")
    assert "leave this recording out" in harflow.check(clips).warnings[0]
    with pytest.raises(HarflowError, match=r"only one.*Left out 1 recording"):
        harflow.evaluate(model, clips[:2])
    with pytest.raises(HarflowError, match="no ground truth"):
        harflow.evaluate(model, [*map(mark_unconfirmed, sessions)])


def test_a_saved_model_is_not_scored_against_predictions(sessions, timeline):
    result = harflow.score(timeline, [mark_unconfirmed(sessions[0]), sessions[2]])
    assert set(result.predictions["clip"]) == {sessions[2].id}
    assert result.metrics["notes"][0].startswith("Left out 1 recording ")
    assert result.metrics["unobserved_seconds"] == 0
    with pytest.raises(HarflowError, match="no ground truth"):
        harflow.score(timeline, [mark_unconfirmed(sessions[2])])


def replace_tracks(clip, **changes):
    recording = Recording(tracks=replace(clip.tracks, **changes))
    return recording.clip(id=clip.id, subject=clip.subject, intervals=clip.intervals)


def test_unobserved_time_is_scored_and_reported(sessions, timeline):
    clip = sessions[2]
    is_lost = (clip.tracks.times >= 10) & (clip.tracks.times < 20)
    lost = replace_tracks(
        clip, positions=np.where(is_lost[:, None, None, None], np.nan, clip.tracks.positions)
    )
    metrics = harflow.score(timeline, [lost]).metrics
    assert metrics["events"] == len(clip.intervals)
    assert metrics["unobserved_seconds"] == pytest.approx(10, abs=0.2)
    assert metrics["observed_seconds"] == pytest.approx(clip.tracks.end - 10, abs=0.2)
    assert "were unobserved" in metrics["notes"][-1] and clip.id in metrics["notes"][-1]


def test_a_wrong_frame_rate_raises_the_alarm(sessions, timeline):
    slowed = [replace_tracks(clip, times=clip.tracks.times * 30 / 25) for clip in sessions]
    assert harflow.score(timeline, slowed).metrics["notes"][0] == CHANCE_ALARM["timelines"]


def test_shuffled_labels_raise_the_alarm(dataset):
    labels = np.random.default_rng(0).permutation(dataset.labels)
    shuffled = [replace(clip, label=label) for clip, label in zip(dataset, labels, strict=True)]
    for clips, expected in ((shuffled, True), (dataset, False)):
        model = harflow.make_model("kernel")
        notes = harflow.evaluate(model, clips).metrics.get("notes", [])
        assert (CHANCE_ALARM["clips"] in notes) == expected
        assert detect_chance_level(model.fit(clips)) == expected
    assert not detect_chance_level(harflow.make_model("svm-positions").fit(shuffled))


def test_check_warns_of_empty_annotations(sessions):
    warnings = harflow.check([*sessions[:2], replace(sessions[2], intervals=())]).warnings
    assert any(sessions[2].id in text and "no interval" in text for text in warnings)


def test_check_warns_of_frozen_keypoints(sessions):
    assert not any("unobserved" in text for text in harflow.check(sessions).warnings)
    positions = sessions[2].tracks.positions.copy()
    positions[150:300] = positions[150]
    warnings = harflow.check(
        [*sessions[:2], replace_tracks(sessions[2], positions=positions)]
    ).warnings
    (warning,) = (text for text in warnings if "unobserved" in text)
    assert warning.startswith(sessions[2].id) and "frozen" in warning
