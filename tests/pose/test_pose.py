"""The pose stage and the models that read it. Most tests use mock networks."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from commands import run_harflow
from footage import write_footage
from numpy.testing import assert_allclose, assert_array_equal
from stand_in_pose import write_networks

import harflow
from harflow import HarflowError, Video
from harflow.core import UnavailableError
from harflow.features.video import landmarks
from harflow.features.video.pose_features import find_active_frames
from harflow.io.keypoints.joints import MEDIAPIPE
from harflow.io.video.reader import iter_timed_frames
from harflow.models import classifier
from harflow.pose.weights import FILES, PoseNetworks


def read_all_frames(clip):
    return np.stack([frame for _, frame in iter_timed_frames(clip.video)])


def test_pose_writes_keypoints_that_harflow_reads(dataset, weights, tmp_path):
    video, bad = dataset.clips[0].video.path, tmp_path / "bad.mp4"
    bad.write_text("no video")
    result = run_harflow("pose", bad, video, "--out", tmp_path, "--networks", weights, status=1)
    assert "1 of 2 videos could not be read" in result.stderr
    tracks = harflow.read_clip(tmp_path / f"{video.stem}.csv").tracks
    assert tracks.positions.shape[2:] == (33, 2)
    assert_allclose(tracks.times, [time for time, _ in iter_timed_frames(Video(video))], atol=1e-5)
    arrays = landmarks.landmarks(Video(video), networks=str(weights))
    order = [tracks.layout.joints.index(joint) for joint in MEDIAPIPE]
    assert_allclose(tracks.positions[0, 0, order], arrays["picture"][0, 0], atol=0.01)


def test_clips_of_a_long_video_share_its_chunks(weights, tmp_path, monkeypatch):
    frames = np.random.default_rng(0).integers(100, 200, (90, 32, 32, 3), np.uint8)
    path = write_footage(tmp_path / "long.mp4", frames, rate=2)
    trackers, tracker = [], landmarks.Tracker
    monkeypatch.setattr(landmarks, "Tracker", lambda nets: trackers.append(1) or tracker(nets))
    whole = landmarks.landmarks(Video(path), networks=str(weights))
    part = landmarks.landmarks(Video(path, 15, 25), networks=str(weights))
    assert_allclose(whole["times"], np.arange(90) / 2)
    assert_array_equal(part["picture"], whole["picture"][30:50])
    assert len(trackers) == 2


def test_missing_damaged_and_other_networks_are_rejected(quick_model, dataset, weights, tmp_path):
    model = quick_model("pose").fit(dataset.clips[:4])
    for networks, message in (
        ("blazepose", "setting pose.networks"),
        (tmp_path, f"lacks {FILES[0]}"),
    ):
        with pytest.raises(UnavailableError, match=message), pytest.MonkeyPatch.context() as patch:
            patch.setenv("HARFLOW_CACHE", str(tmp_path / "cache"))
            model.set_params(networks=str(networks)).predict(dataset.clips[:1])
    write_networks(tmp_path, seed=1)
    with pytest.raises(HarflowError, match="other networks"):
        model.predict(dataset.clips[:1])
    (tmp_path / FILES[1]).write_bytes(b"damaged")
    with pytest.raises(HarflowError, match="is damaged"):
        model.predict(dataset.clips[:1])


def test_without_detected_people_video_predicts_as_backbone(quick_model, dataset):
    video, backbone = quick_model("video"), quick_model("backbone")
    features = classifier.extract_features(video, dataset.clips)
    targets = np.unique(dataset.labels, return_inverse=True)[1]
    undetected = features | {name: ~features[name] & False for name in ("body_found", "body_sure")}
    pixels = classifier.extract_features(backbone, dataset.clips)
    subjects = np.array(dataset.subjects)
    backbone.state_ = backbone.learn(pixels, targets, subjects)
    for training, tested in ((features, undetected), (undetected, features)):
        video.state_ = video.learn(training, targets, subjects)
        assert_allclose(
            classifier.predict_features(video, tested),
            classifier.predict_features(backbone, pixels),
            atol=1e-4,
        )


def test_pose_reports_that_no_person_is_detected(quick_model, dataset):
    dark = [replace(clip, video=np.zeros((9, 32, 32), np.uint8)) for clip in dataset.clips[:4]]
    with pytest.raises(HarflowError, match="found in only 0 of the 4 training clips"):
        quick_model("pose").fit(dark)
    assert harflow.predict(quick_model("pose").fit(dataset.clips[:4]), dark[:1]) == ["(none)"]


def test_idle_frames_around_an_action_are_trimmed():
    def trim_action(idle_frames):
        signal = np.pad(np.sin(np.linspace(0, np.pi, 12)), idle_frames)
        poses = signal[:, None, None] * np.ones((33, 2))
        return signal[find_active_frames(poses, np.arange(len(signal)) / 10)]

    assert_allclose(trim_action(30), trim_action(60))
    assert len(trim_action(30)) < 24
    assert len(trim_action(0)) == 12


def test_an_svm_trains_on_video_and_predicts_after_loading(dataset, weights, tmp_path):
    paths = [clip.video.path for clip in dataset.clips[:6]]
    table = pd.DataFrame({"path": paths, "label": dataset.labels[:6]})
    table.to_csv(tmp_path / "clips.csv", index=False)
    networks = shutil.copytree(weights, tmp_path / "networks")
    options = "--model", "svm-positions", "--set", f"pose.networks={networks}"
    run_harflow("train", tmp_path / "clips.csv", *options, "--out", tmp_path / "model")
    moved = networks.rename(tmp_path / "moved")
    output = run_harflow("predict", tmp_path / "model", *paths, "--networks", moved).stdout
    assert [line.split(",")[1] for line in output.splitlines()[1:]] == list(table["label"])


def test_timeline_learns_from_and_labels_spliced_video(dataset, weights, tmp_path):
    actions = {clip.label: read_all_frames(clip) for clip in dataset.clips[:2]}
    first, second = actions

    def write_recording(name, labels):
        frames, events = [], ["start,end,label"]
        for label in labels:
            frames += [actions[label][0]] * 10
            events.append(f"{len(frames) / 10},{(len(frames) + len(actions[label])) / 10},{label}")
            frames += list(actions[label])
        (tmp_path / f"{name}.csv").write_text("\n".join(events))
        return write_footage(tmp_path / f"{name}.mp4", frames, preset="ultrafast", crf=10)

    write_recording("a", [first, second, second, first, first, second])
    (tmp_path / "clips.csv").write_text("path,subject,annotations\na.mp4,1,a.csv")
    options = "--set", f"pose.networks={weights}", "--out", tmp_path / "model"
    run_harflow("train", tmp_path / "clips.csv", *options)
    output = run_harflow(
        "predict", tmp_path / "model", write_recording("b", [second, first, second])
    ).stdout
    assert [line.split(",")[3] for line in output.splitlines()[1:]] == [second, first, second]

    (tmp_path / "clips.csv").write_text("path,annotations\na.mp4,a.csv")
    model = harflow.make_model("timeline")
    recordings = list(harflow.load_dataset(tmp_path / "clips.csv"))
    metrics = harflow.evaluate(model.set_params(networks=str(weights)), recordings).metrics
    assert (metrics["folds"], metrics["accuracy"] > 0.6) == (5, True)


def test_the_real_networks_track_two_people(mirror, monkeypatch, tmp_path):
    monkeypatch.setenv("HARFLOW_CACHE", str(tmp_path / "cache"))
    PoseNetworks("networks", "blazepose").fetch_files()
    run_harflow("pose", mirror / "ut_interaction/0_1_4.avi", "--out", "poses")
    table = pd.read_csv("poses/0_1_4.csv").pivot(index="frame", columns="individual")
    assert table["nose_x"].shape == (108, 2)
    assert (table["nose_x"].notna().mean() > 0.75).all()
    assert np.sign(table["left_hip_x"][0] - table["left_hip_x"][1]).nunique() == 1
    assert ((table["left_ankle_y"] - table["nose_y"]).median() > 150).all()
