import csv
import html
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from commands import run_harflow

from harflow import HarflowError, __version__


@pytest.fixture
def label_directory(tmp_path, recordings):
    """Keypoint files in a directory for each label, and so without subjects."""
    for path in recordings.glob("synthetic*.csv"):
        label = tmp_path / "data" / path.name.split("_")[2].replace("wave", "=1+1")
        label.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, label)
    return tmp_path / "data"


def test_help_and_version_import_nothing_heavy():
    assert run_harflow("--version").stdout == f"harflow {__version__}\n"
    assert "harflow predict actions.harflow" in run_harflow("predict", "--help").stdout
    script = "import harflow.cli, sys; print(*sys.modules)"
    assert "numpy" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()


def test_output_is_utf_8_whatever_the_locale(label_directory):
    (label_directory / "bow").rename(label_directory / "お辞儀")
    command = [sys.executable, "-m", "harflow", "check", label_directory]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "お辞儀" in output.decode()


def test_without_subjects_the_result_is_noted_as_optimistic(label_directory, tmp_path):
    assert "No problems found" in run_harflow("check", label_directory).stdout
    assert (
        "optimistic" in run_harflow("evaluate", label_directory, "--out", tmp_path / "out").stdout
    )
    assert "optimistic" in (tmp_path / "out/report.html").read_text()
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    rows = pd.read_parquet(tmp_path / "out/predictions.parquet")
    assert (metrics["model"], metrics["protocol"], len(rows)) == ("kernel", "kfold", 18)
    assert metrics["accuracy"] == pytest.approx((rows["label"] == rows["predicted"]).mean(), 1e-5)


def test_an_unreadable_clip_does_not_stop_prediction(label_directory, recordings, tmp_path):
    run_harflow("train", label_directory, "--out", tmp_path / "model")
    wave, bow = (recordings / f"synthetic_s1_{name}_1.csv" for name in ("wave", "bow"))
    clips = [wave, "gone.csv", shutil.copy(wave.with_suffix(".mp4"), tmp_path), bow]
    completed = run_harflow("predict", tmp_path / "model", *clips, status=1)
    rows = list(csv.DictReader(completed.stdout.splitlines()))
    assert [(r["path"], r["label"]) for r in rows] == [(str(wave), "'=1+1"), (str(bow), "bow")]
    assert "gone.csv: no such file" in completed.stderr
    assert "needs keypoints" in completed.stderr


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_training_and_evaluation_run_the_checks(label_directory, tmp_path, command):
    (label_directory / "bow/empty.csv").touch()
    assert (
        "empty.csv"
        in run_harflow(command, label_directory, "--out", tmp_path / "out", status=1).stderr
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check", "nowhere"], "no such file or directory"),
        (["train", "utkinect", "--model", "best"], "unknown model"),
        (["train", "utkinect", "--model", "clique"], "has no video"),
        (["evaluate", "utkinect"], "downloads are off"),
        (["predict", __file__, "a.mp4"], "not a harflow model"),
    ],
)
def test_bad_input_gets_a_message(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cause in run_harflow(*arguments, status=1).stderr


@pytest.mark.parametrize("count", ["0", "-1", "all"])
def test_a_bad_number_of_workers_gets_a_message(recordings, count, monkeypatch):
    monkeypatch.setenv("HARFLOW_WORKERS", count)
    assert "HARFLOW_WORKERS must be" in run_harflow("check", recordings, status=1).stderr


def test_init_starts_with_the_demo_and_overwrites_nothing(tmp_path):
    from harflow.workflow.params import load_params

    run_harflow("init", tmp_path / "study")
    assert list(load_params(tmp_path / "study/params.yaml").datasets) == ["demo", "demo-long"]
    assert not [path for path in (tmp_path / "study").rglob("*") if path.is_symlink()]
    assert "exists already" in run_harflow("init", tmp_path / "study", status=1).stderr


def test_set_takes_the_keys_of_params_yaml(recordings, tmp_path):
    from harflow import load_model

    train = ["train", recordings, "--model", "kernel", "--out", tmp_path / "model"]
    run_harflow(*train, "--set", "kernel.mirror=never")
    assert load_model(tmp_path / "model").mirror == "never"
    assert "kernel reads no svm.c" in run_harflow(*train, "--set", "svm.c=0.1", status=1).stderr


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("svm.c=1e-3", {"c": 0.001}),
        ("svm.rounds = 3", {"rounds": 3}),
        ("svm.c=-1", "greater than 0"),
        ("svm.c=[", "not valid YAML"),
        ("svm.rounds=", "valid integer"),
        ("svm.c", "takes KEY=VALUE"),
        ("c=1", "only svm.c, svm.rounds"),
    ],
)
def test_set_validates_assignments(assignment, expected):
    from harflow.models.registry import MODELS
    from harflow.workflow.params import parse_assignments

    if isinstance(expected, dict):
        assert parse_assignments([assignment], MODELS["svm-se3"]()) == expected
    else:
        with pytest.raises(HarflowError, match=expected):
            parse_assignments([assignment], MODELS["svm-se3"]())


def test_score_agrees_with_the_same_split_in_evaluate(recordings, tmp_path):
    header, *rows = (recordings / "clips.csv").read_text().splitlines()
    copied = shutil.copytree(recordings, tmp_path / "data")
    for name, part in (("first", rows[:12]), ("last", rows[12:])):
        (copied / f"{name}.csv").write_text("\n".join([header, *part]))
    run_harflow("train", copied / "first.csv", "--model", "kernel", "--out", tmp_path / "model")
    completed = run_harflow(
        "score", tmp_path / "model", copied / "last.csv", "--out", tmp_path / "score"
    )
    assert "6 clips" in completed.stdout
    split = ["--model", "kernel", "--train-subjects", "1,2"]
    run_harflow("evaluate", copied, *split, "--out", tmp_path / "evaluation")
    scored, evaluated = (
        pd.read_parquet(tmp_path / name / "predictions.parquet") for name in ("score", "evaluation")
    )
    columns = ["clip", "label", "predicted", "confidence"]
    pd.testing.assert_frame_equal(scored[columns], evaluated[columns], atol=1e-6)


def test_a_timeline_from_annotations_to_corrected_annotations(tmp_path, monkeypatch):
    from harflow.datasets.demo_long import generate_long_demo

    monkeypatch.chdir(tmp_path)
    generate_long_demo(tmp_path / "long", subjects=2, takes=1, seconds=40)
    assert json.loads(run_harflow("check", "long", "--json").stdout)["clips"] == 2
    run_harflow("train", "long")
    assert "event F1" in run_harflow("score", "model.harflow", "long").stdout
    assert json.loads((tmp_path / "score/metrics.json").read_text())["f1_50"] > 0.8
    recording = "long/" + pd.read_csv("long/clips.csv")["path"][0]
    printed = run_harflow("predict", "model.harflow", recording, "--out", "events").stdout
    assert printed.startswith("path,start,end,label,confidence\n")
    assert printed == (tmp_path / "events/events.csv").read_text()
    other = "long/" + pd.read_csv("long/clips.csv")["path"][1]
    refused = run_harflow("predict", "model.harflow", other, "--out", "events", status=1)
    assert "another --out" in refused.stderr
    (elan,) = tmp_path.glob("events/*.eaf")
    facts = json.loads(run_harflow("check", elan, "--json").stdout)
    assert facts["intervals"] == printed.count("\n") - 1 > 3
    elan.write_text(elan.read_text() + "\n")
    again = run_harflow("predict", "model.harflow", recording, "--out", "events", status=1)
    assert "edited since" in again.stderr


def test_an_option_that_cannot_be_obeyed_is_an_error(recordings, quick_model, dataset, tmp_path):
    from harflow import save_model

    kernel, backbone, video = tmp_path / "kernel", tmp_path / "backbone", dataset[0].video.path
    for path in (kernel, backbone):
        save_model(quick_model(path.name).fit(dataset.clips[:6]), path)
    (tmp_path / "events.csv").write_text("start,end,label\n1,2,wave\n")
    out = "--out", tmp_path / "out"
    for option, value, *arguments in (
        ("--weights", tmp_path, "predict", kernel, video),
        ("--networks", tmp_path, "score", backbone, recordings, *out),
        ("--individual", 0, "predict", backbone, video),
        ("--keypoints", video.with_suffix(".csv"), "predict", backbone, video),
        ("--fps", 7, "predict", backbone, video),
        ("--fps", 7, "pose", video, *out),
        ("--fps", 7, "check", video),
        ("--fps", 7, "check", tmp_path / "events.csv"),
        ("--fps", 7, "train", recordings, "--model", "backbone", *out),
    ):
        message = run_harflow(*arguments, option, value, status=1).stderr
        assert re.search(f"{option}( 7)? cannot be used", message)


def test_the_warnings_of_the_checks_are_in_the_report(label_directory, tmp_path):
    run_harflow("train", label_directory, "--out", tmp_path / "model")
    for command in (["evaluate", "--explain", "none"], ["score", tmp_path / "model"]):
        messages = run_harflow(*command, label_directory, "--out", tmp_path / "out").stderr
        warning = re.search("warning: (.*)", messages)[1]
        assert f"<li>{warning}</li>" in html.unescape((tmp_path / "out/report.html").read_text())


def test_a_model_at_chance_level_is_an_alarm(dataset, label_directory, tmp_path):
    labels = np.random.default_rng(0).permutation(dataset.labels)
    paths = [clip.recording.keypoints for clip in dataset]
    table = pd.DataFrame({"path": paths, "label": labels, "subject": dataset.subjects})
    table.to_csv(tmp_path / "random.csv", index=False)
    train = "train", "--out", tmp_path / "model"
    assert "ALARM" not in run_harflow(*train, label_directory).stderr
    assert "ALARM" in run_harflow(*train, tmp_path / "random.csv").stderr
    run_harflow("evaluate", tmp_path / "random.csv", "--explain", "none", "--out", tmp_path)
    assert 'role="alert"' in (tmp_path / "report.html").read_text()


def test_predicting_a_keypoint_clip_imports_no_heavy_library(recordings, tmp_path):
    run_harflow("train", recordings, "--model", "kernel", "--out", tmp_path / "model")
    clip = recordings / "synthetic_s1_bow_1.csv"
    command = [sys.executable, "-X", "importtime", "-m", "harflow", "predict", "model", clip]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert imported & {"numpy", "pandas", "scipy", "sklearn", "torch", "cv2"} == {"numpy"}
