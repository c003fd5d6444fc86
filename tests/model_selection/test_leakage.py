"""No frame lies on both sides of a split, and `check` names the clips that contradict."""

import os
import shutil
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import footage
import numpy as np
import pytest
from numpy.testing import assert_allclose

import harflow
from harflow import Clip, Dataset, HarflowError, Recording, Tracks, Video
from harflow.datasets.demo_long import make_recordings
from harflow.io.video.reader import read_frames
from harflow.model_selection import splits
from harflow.model_selection.clip_table import build_clip_table, get_test_mask, get_training_mask
from harflow.model_selection.groups import BORDER, assign_inner_groups
from harflow.model_selection.leakage import ClipOverlap, find_shared_frames
from harflow.models.ridge.exact import GroupRidgeSolver
from harflow.preprocessing.normalization import SkeletonNormalizer

FPS = 10


def make_random_walk(seed, frames=600, individuals=1):
    random = np.random.default_rng(seed)
    steps = random.normal(0, 0.03, (frames + 10, individuals, 6, 2)).cumsum(axis=0)
    return steps[10:] - steps[:-10] + np.arange(12).reshape(6, 2) % 5


def make_recording(seed, **sizes):
    return Recording(tracks=Tracks.from_numpy(make_random_walk(seed, **sizes), fps=FPS))


def make_windows(method, source=0, step=4, length=20):
    """Overlapping windows, each with its first frame. Labels are random for every 20 frames."""
    whole = make_recording(source)
    labels = np.random.default_rng(source).choice(list("abc"), 30)
    cut = {
        "spans": lambda start: whole.clip(start / FPS, (start + length) / FPS),
        "views": lambda start: Clip(start, skeleton=whole.tracks.positions[start : start + length]),
        "copies": lambda start: Clip(
            start, skeleton=whole.tracks.positions[start : start + length].tolist()
        ),
    }[method]
    starts = np.random.default_rng(0).permutation(np.arange(0, 600 - length, step))
    return [
        replace(cut(start), id=f"{source}/{start}", label=labels[start // 20]) for start in starts
    ], starts


def compute_overlap_mask(starts, length=20):
    return np.abs(starts[:, None] - starts) < length


@pytest.mark.parametrize("method", ["spans", "views", "copies"])
def test_one_recording_is_held_out_in_segments_that_share_no_frame(method):
    clips, starts = make_windows(method)
    table = build_clip_table(clips)
    for fold in splits.make_folds("kfold", table["group"], has_subjects=False):
        train, test = get_training_mask(table, fold), get_test_mask(table, fold)
        assert not compute_overlap_mask(starts)[train][:, test].any()
        assert train.mean() > 0.5
    groups = assign_inner_groups(
        table["label"].to_numpy(), table["subject"].to_numpy(), ClipOverlap.from_clips(clips)
    )
    inside = groups != BORDER
    assert not (compute_overlap_mask(starts) & (groups[:, None] != groups))[inside][:, inside].any()
    assert inside.mean() > 0.6 and len(set(groups[inside])) == 5


def test_random_labels_on_overlapping_windows_score_about_chance():
    clips, _ = make_windows("spans", step=5)
    result = harflow.evaluate(harflow.make_model("kernel"), clips)
    assert len(result.predictions) == len(clips)
    assert result.accuracy < 0.5
    assert {splits.ONE_RECORDING, splits.LEFT_OUT} < set(result.metrics["notes"])
    held_out_scores = harflow.make_model("kernel").fit(clips).state_["held_out"]
    correct = np.array(list("abc"))[held_out_scores.argmax(axis=1)] == [c.label for c in clips]
    assert correct.mean() < 0.55


def test_one_annotated_recording_is_evaluated_in_segments():
    (whole,) = make_recordings(subjects=1, takes=1, seconds=60)
    result = harflow.evaluate(harflow.make_model("timeline"), [replace(whole, subject="")])
    assert splits.ONE_RECORDING in result.metrics["notes"]
    assert splits.LEFT_OUT not in result.metrics["notes"]
    assert (result.metrics["folds"], result.metrics["events"]) == (5, len(whole.intervals))


def test_without_subjects_a_recordings_spans_stay_together():
    clips = [clip for source in range(3) for clip in make_windows("spans", source, step=20)[0]]
    table = build_clip_table(clips)
    assert table.groupby(table["clip"].str[0])["group"].nunique().tolist() == [1, 1, 1]
    assert table["group"].nunique() == 3


def test_independent_clips_are_stratified_by_class():
    clips = [Clip(i, "ab"[i % 2], skeleton=make_random_walk(i, 8)) for i in range(10)]
    parts = [int(group[-1]) for group in build_clip_table(clips)["group"]]
    assert sorted(parts[::2]) == sorted(parts[1::2]) == [1, 2, 3, 4, 5]


def test_classes_that_follow_each_other_in_one_recording_can_still_be_learned():
    whole = make_recording(0)
    clips = [whole.clip(2 * i, 2 * i + 2, label="abcde"[i // 6]) for i in range(30)]
    assert build_clip_table(clips).groupby("label")["group"].nunique().min() > 1


def test_one_recording_for_each_class_trains_a_sound_model():
    """Holding out a recording would leave its class unlearned, and invert the readout."""
    sways = [
        np.sin(np.arange(600) / 3)[:, None, None, None] * np.eye(6)[k, :, None] for k in (1, 3)
    ]
    whole = [
        Recording(tracks=Tracks.from_numpy(make_random_walk(k) + sway, fps=FPS))
        for k, sway in enumerate(sways)
    ]
    clips = [r.clip(2 * i, 2 * i + 2, label=str(k)) for i in range(20) for k, r in enumerate(whole)]
    model = harflow.make_model("kernel").fit(clips[:30])
    assert model.predict_proba(clips[30:])[range(10), [0, 1] * 5].min() > 0.8
    assert "only this recording shows '0'" in " ".join(harflow.check(clips).warnings)


def test_the_closed_form_leaves_border_clips_out_with_every_group():
    points = np.random.default_rng(0).normal(size=(30, 9))
    targets, groups = np.arange(30) % 3, np.repeat(["1", BORDER, "2", "3", "4"], 6)
    kernel = points @ points.T
    solution = GroupRidgeSolver(targets, groups, 3).solve(kernel, 0.1)
    test, rest = groups == "2", ~np.isin(groups, ["2", BORDER])
    across = kernel[test][:, rest] + 1
    weights = across @ np.linalg.inv(kernel[rest][:, rest] + 1 + 0.1 * np.eye(rest.sum()))
    assert_allclose(
        solution.held_out[test], weights @ (np.eye(3)[targets[rest]] - 1 / 3), atol=1e-8
    )
    assert_allclose(
        solution.variance[test], np.diag(kernel)[test] + 1 - (weights * across).sum(axis=1)
    )


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    "method", ["video spans", "frame views", "frame copies", "keypoint copies"]
)
def test_exactly_the_clips_that_share_frames_are_found(seed, method):
    random = np.random.default_rng(seed)
    spans = [(a, a + n) for a, n in random.integers((0, 2), (40, 9), (8, 2))]
    drawn = np.zeros((50, 8, 8), np.uint8)
    drawn[:, 0, :6] = (np.arange(50)[:, None] >> np.arange(6) & 1) * 255
    filmed, points = random.integers(0, 256, (50, 64, 64), np.uint8), make_random_walk(seed, 50)
    kind, cut = {
        "video spans": ("video", lambda a, b: Video(Path("a.mp4"), a, b)),
        "frame views": ("video", lambda a, b: drawn[a:b]),
        "frame copies": ("video", lambda a, b: filmed[a:b].copy()),
        "keypoint copies": ("skeleton", lambda a, b: points[a:b, :, ::-1].astype(np.float32)),
    }[method]
    pairs = set(find_shared_frames([Clip("", **{kind: cut(a, b)}) for a, b in spans], kind))
    common = {
        (i, j): min(spans[i][1], spans[j][1]) - max(spans[i][0], spans[j][0])
        for i, j in combinations(range(8), 2)
    }
    min_shared = 2 if "copies" in method else 1
    assert {pair for pair, count in common.items() if count >= min_shared} <= pairs
    assert pairs <= {pair for pair, count in common.items() if count >= 1}


def test_a_common_rest_pose_and_missing_frames_are_no_overlap():
    clips = []
    for seed in range(4):
        positions = make_random_walk(seed, 20)
        positions[:3], positions[8:12], positions[-2:] = make_random_walk(9, 1), np.nan, 0
        clips.append(Clip(seed, skeleton=positions))
    assert not find_shared_frames(clips, "skeleton")


def test_keypoint_files_that_meet_in_one_frame_share_it():
    points = make_random_walk(0, 40)
    clips = [Clip("a", skeleton=points[:21].copy()), Clip("b", skeleton=points[20:].copy())]
    assert list(find_shared_frames(clips, "skeleton")) == [(0, 1)]


def test_two_individuals_at_one_time_may_be_two_subjects():
    both = make_recording(0, individuals=2)
    clips = [
        both.clip(2 * i, 2 * i + 2, name, label="ab"[(i + int(name)) % 2], subject=name)
        for i in range(6)
        for name in "01"
    ]
    assert harflow.check(clips).problems == []
    assert splits.list_caveats(None, ["skeleton"], build_clip_table(clips)) == []


def make_two_subject_spans():
    whole = make_recording(0)
    return [
        whole.clip(
            2 * i, 2 * i + 2, label="ab"[i % 2], subject=str(i // 4), origin=f"t.csv, row {i + 2}"
        )
        for i in range(8)
    ]


@pytest.mark.parametrize("changed", ["subject", "label"])
def test_one_span_under_two_names_is_one_error_with_the_rows(changed):
    clips = make_two_subject_spans()
    assert harflow.check(clips).problems == []
    for i, clip in enumerate(clips[:2]):
        names = {"label": clip.label, "subject": clip.subject, changed: "other"}
        later = clip.start + 0.1, clip.end
        clips.append(clip.recording.clip(*later, origin=f"t.csv, row {i + 10}", **names))
    (problem,) = harflow.check(clips).problems
    for part in ("row 10:", "row 2:", f"under another {changed}", "row 11 with row 3"):
        assert part in problem


def test_neighbouring_events_may_overlap_by_a_few_frames():
    clips = make_two_subject_spans()
    clips[0] = clips[0].recording.clip(0, 2.3, label="a", subject="0")
    findings = harflow.check(clips)
    assert findings.problems == findings.warnings == []


def test_python_callers_who_skip_the_check_get_no_leak_either():
    clips = make_two_subject_spans()
    clips.append(replace(clips[0], subject="1"))
    table = build_clip_table(clips)
    assert get_training_mask(table, splits.Fold("0", ("0",))).sum() == 4
    assert splits.list_caveats(None, ["skeleton"], table) == [splits.LEFT_OUT]


def test_subjects_spelled_in_two_ways_are_rejected():
    clips = make_two_subject_spans()
    clips = [replace(c, subject="01" if c is clips[5] else c.subject, origin="") for c in clips]
    model = harflow.make_model("kernel")
    for use in (model.fit, lambda clips: harflow.evaluate(model, clips)):
        with pytest.raises(HarflowError, match="'01' is '1'"):
            use(clips)
    assert "'01' is '1'" in harflow.check(clips).problems[0]


def write_reencoded(source, target):
    footage.write_footage(target, read_frames(Video(source), 999, lambda frame: frame)[0][2:])


@pytest.mark.parametrize("copy", [os.symlink, os.link, shutil.copy, write_reencoded])
def test_copies_of_a_video_are_found(copy, recordings, tmp_path):
    for number, video in enumerate(sorted(recordings.glob("*.mp4"))[:3]):
        shutil.copy(video, tmp_path / f"{number}.mp4")
    copy(tmp_path / "0.mp4", tmp_path / "3.mp4")
    clips = [Clip(n, "abba"[n], "1122"[n], video=tmp_path / f"{n}.mp4") for n in range(4)]
    assert harflow.check(clips).problems == ["3: shares frames with 0, under another subject"]
    groups = build_clip_table([replace(clip, subject="") for clip in clips])["group"]
    assert groups[0] == groups[3] and groups.nunique() == 3


def test_check_lists_every_problem_with_its_row(tmp_path, recordings):
    for number, video in enumerate(sorted(recordings.glob("*.mp4"))[:7]):
        shutil.copy(video, tmp_path / f"{number}.mp4")
    for name, source in (("copy", "0"), ("again", "1")):
        shutil.copy(tmp_path / f"{source}.mp4", tmp_path / f"{name}.mp4")
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "cut.mp4").write_bytes((tmp_path / "1.mp4").read_bytes()[:5000])
    (tmp_path / "text.mp4").write_text("not a video")
    rows = {
        "0.mp4,wave,A": None,
        "1.mp4,wave,B": None,
        "gone.mp4,wave,A": "no such file",
        "empty.mp4,wave,A": "empty",
        "cut.mp4,wave,A": "truncated",
        "text.mp4,wave,A": "not a readable video",
        "copy.mp4,wave,B": "under another subject",
        "again.mp4,bow,B": "under another label",
        "2.mp4,Wave,A": "only in case or spaces",
        "3.mp4,,A": "label is empty",
        "4.mp4,bow,": "subject is empty",
        "5.mp4,kick,A": "only subject 'A' performs",
        "6.mp4,(none),A": "the answer for a clip of no class",
    }
    (tmp_path / "clips.csv").write_text("\n".join(["path,label,subject", *rows]))
    findings = harflow.check(harflow.load_dataset(tmp_path))
    for line, cause in enumerate(rows.values(), start=2):
        messages = [m for m in findings.problems + findings.warnings if f"row {line}:" in m]
        assert not cause or any(cause in message for message in messages), (line, messages)


def test_files_whose_y_points_the_other_way_are_named(dataset):
    first, *rest = dataset
    flipped = harflow.Skeleton(first.skeleton.positions * (1, -1, 1), first.skeleton.layout)
    mixed = Dataset("mixed", [*rest, replace(first, skeleton=flipped)])
    (warning,) = harflow.check(mixed, ["skeleton"]).warnings
    assert f"{first.id}: upside down" in warning


def test_clean_data_has_no_findings(dataset):
    findings = harflow.check(dataset)
    assert findings.problems == findings.warnings == []
    assert "18 clips, 6 classes, 3 subjects" in findings.summary[0]


def test_check_fits_the_normalizer_once(dataset):
    with patch.object(SkeletonNormalizer, "fit", wraps=SkeletonNormalizer.fit) as fit:
        harflow.check(dataset, ["skeleton"])
    assert fit.call_count == 1


def test_each_spelling_of_a_label_is_one_problem_with_all_its_rows():
    labels = ["wave", "Wave", "bow", "Wave", "wa ve", "bow", "wave", "bow"]
    clips = [replace(c, label=x) for c, x in zip(make_two_subject_spans(), labels, strict=True)]
    first, second = harflow.check(clips).problems
    assert all(part in first for part in ("row 3:", "'Wave'", "row 2:", "likewise row 5"))
    assert "row 6:" in second and "'wa ve'" in second
