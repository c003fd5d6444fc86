"""The contract that every model keeps."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, cross_val_score

import harflow
from harflow import Dataset, HarflowError, Skeleton
from harflow.metrics.classification import compute_group_accuracy
from harflow.models import prediction
from harflow.models.registry import MODELS as REGISTRY
from harflow.models.ridge.exact import GroupRidgeSolver

MODELS = [name for name, model in REGISTRY.items() if issubclass(model, harflow.Model)]
for_all_classifiers = pytest.mark.parametrize("name", MODELS)


@for_all_classifiers
def test_no_test_clip_or_label_reaches_a_prediction(quick_model, dataset, name):
    training, (watched, *others) = dataset.clips[:12], dataset.clips[12:]

    def predict_watched(tested):
        data = Dataset("synthetic", [*tested, *training])
        rows = harflow.evaluate(quick_model(name), data, train_subjects=["1", "2"]).predictions
        return rows.set_index("clip").loc[watched.id]

    def distort_clip(clip):
        skeleton = Skeleton(clip.skeleton.positions[::-1] ** 3, clip.skeleton.layout)
        return replace(clip, label="new", skeleton=skeleton, video=others[-1].video)

    before = predict_watched([watched, *others])
    after = predict_watched([*map(distort_clip, others[:3]), replace(watched, label="kick")])
    assert after["predicted"] == before["predicted"]
    assert after["confidence"] == pytest.approx(before["confidence"], abs=1e-4)


def test_saved_models_predict_alike_in_a_new_process(quick_model, dataset, recordings, tmp_path):
    expected = {}
    for name in MODELS:
        model = quick_model(name).fit(dataset.clips[:12])
        harflow.save_model(model, tmp_path / name)
        expected[name] = model.predict_proba(dataset.clips[12:15])
        assert_allclose(expected[name].sum(axis=1), 1, atol=1e-6)
    script = (
        "import harflow, json, sys; clips = harflow.load_dataset(sys.argv[1]).clips[12:15];"
        "models = map(harflow.load_model, sys.argv[2:]);"
        "print(json.dumps([model.predict_proba(clips).tolist() for model in models]))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, recordings, *MODELS], cwd=tmp_path
    )
    for name, actual in zip(MODELS, json.loads(output), strict=True):
        assert_array_equal(actual, expected[name], name)


@for_all_classifiers
def test_cross_val_score_agrees_with_evaluate(quick_model, dataset, name):
    model = quick_model(name)
    assert is_classifier(model)
    assert clone(model).get_params() == model.get_params()
    clips = dataset.clips[:3] + dataset.clips[6:9] + dataset.clips[12:15]
    subset = Dataset("synthetic", clips)
    scores = cross_val_score(
        model, clips, subset.labels, groups=subset.subjects, cv=LeaveOneGroupOut()
    )
    assert_allclose(
        scores, compute_group_accuracy(harflow.evaluate(model, subset).predictions, "fold")
    )


@pytest.mark.parametrize("name", ["kernel", "clique-tuned"])
def test_folds_side_by_side_change_no_result(quick_model, dataset, name, monkeypatch):
    actual = []
    for workers in "12":
        monkeypatch.setenv("HARFLOW_WORKERS", workers)
        actual.append(harflow.evaluate(quick_model(name), dataset).predictions)
    assert_frame_equal(*actual, atol=1e-4)


def test_an_error_in_a_folds_process_is_a_plain_one(quick_model, dataset, monkeypatch):
    monkeypatch.setenv("HARFLOW_WORKERS", "2")
    one_class_each = Dataset("synthetic", [dataset.clips[0], dataset.clips[7]])
    with pytest.raises(HarflowError, match=r"^training needs clips of at least 2 classes$"):
        harflow.evaluate(quick_model("clique"), one_class_each)


@pytest.mark.parametrize("name", ["clique", "fusion"])
def test_files_are_labelled_in_order_around_bad_ones(quick_model, dataset, name, monkeypatch):
    monkeypatch.setenv("HARFLOW_WORKERS", "2")
    monkeypatch.setattr(prediction, "BATCH_SIZE", 2)
    model, clips = quick_model(name).fit(dataset.clips[:6]), dataset.clips[6:11]
    good = [str(clip.video.path) for clip in clips]
    actual = dict(prediction.predict_files(model, [good[0], "a.mp4", *good[1:], "b.mp4"]))
    assert all("no such file" in str(actual.pop(bad)) for bad in ("a.mp4", "b.mp4"))
    assert list(actual) == good
    confidences = [answer.confidence for answer in actual.values()]
    labels = harflow.predict(model, clips)
    assert [answer.label for answer in actual.values()] == list(labels)
    expected = model.predict_proba(clips).max(axis=1) * (labels != "(none)")
    assert_allclose(confidences, expected, atol=1e-4)


def test_grid_search(dataset):
    search = GridSearchCV(harflow.make_model("svm-positions"), {"levels": [1, 2]}, cv=3)
    best = search.fit(dataset.clips, dataset.labels).best_estimator_
    alone = harflow.make_model("svm-positions", **search.best_params_).fit(dataset)
    assert_array_equal(best.predict_proba(dataset), alone.predict_proba(dataset))


def test_the_closed_form_equals_leaving_each_subject_out():
    random = np.random.default_rng(0)
    points, targets, subjects = random.normal(size=(30, 9)), np.arange(30) % 3, np.arange(30) // 6
    kernel = points @ points.T
    held_out = GroupRidgeSolver(targets, subjects, 3).solve(kernel, 0.1).held_out
    rest = subjects != 2
    others = GroupRidgeSolver(targets[rest], subjects[rest], 3)
    dual = others.solve(kernel[rest][:, rest], 0.1).dual
    assert_allclose(held_out[~rest], (kernel[~rest][:, rest] + 1) @ dual, atol=1e-8)


@pytest.mark.parametrize("name", ["kernel", "backbone"])
def test_classes_that_differ_by_side_are_not_mirrored(quick_model, dataset, name):
    from harflow.io.video.reader import read_frames

    def make_sided_clip(clip, side):
        joints = clip.skeleton.layout.joints
        swap = {"left": "right", "right": "left"}
        other = ["_".join(swap.get(word, word) for word in j.split("_")) for j in joints]
        order = [joints.index(j) for j in (other if side < 0 else joints)]
        skeleton = Skeleton(clip.skeleton.positions[:, order] * (side, 1, 1), clip.skeleton.layout)
        frames = read_frames(clip.video, 99, lambda frame: frame[:, ::side])[0]
        return replace(clip, label=f"{clip.label} {side}", skeleton=skeleton, video=frames)

    clips = [
        make_sided_clip(c, side) for c in dataset if c.label in ("wave", "kick") for side in (1, -1)
    ]
    model = quick_model(name).fit(clips)
    assert model.state_["mirror"] == 0
    assert model.score(clips) == 1


def test_y_down_and_other_column_order_predict_alike(dataset):
    model, clip = harflow.make_model("kernel").fit(dataset.clips[:12]), dataset.clips[13]
    layout = harflow.Layout(clip.skeleton.layout.joints[::-1])
    other = replace(clip, skeleton=Skeleton(clip.skeleton.positions[:, ::-1] * (1, -1, 1), layout))
    assert_allclose(*model.predict_proba([clip, other]), atol=1e-5)


def test_limits_and_bad_settings_are_refused_before_any_work(dataset):
    with pytest.raises(HarflowError, match="at most 6000 clips, not 6001"):
        harflow.make_model("svm-positions").fit([harflow.Clip("unread")] * 6001)
    with pytest.raises(HarflowError, match="width: input should be greater than or equal to 35"):
        harflow.make_model("clique", width=20).fit(dataset)
    with pytest.raises(HarflowError, match="no setting epoch,"):
        harflow.make_model("clique", epoch=2)
    with pytest.raises(HarflowError, match="not trained"):
        harflow.make_model("kernel").predict(dataset)


@pytest.fixture
def model_file(dataset, tmp_path):
    harflow.save_model(harflow.make_model("kernel").fit(dataset), tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-10],
        lambda content: content[:-10] + bytes(b ^ 1 for b in content[-10:]),
        lambda content: content.replace(b"wave", b"wove"),
        lambda content: b"",
    ],
)
def test_a_damaged_model_file_is_refused(model_file, damage):
    model_file.write_bytes(damage(model_file.read_bytes()))
    with pytest.raises(HarflowError, match="damaged"):
        harflow.load_model(model_file)


def test_a_newer_format_is_refused(model_file):
    with safe_open(model_file, "numpy") as file:
        header = json.loads(file.metadata()["harflow"]) | {"format": 99}
    save_file(load_file(model_file), model_file.with_name("new"), {"harflow": json.dumps(header)})
    with pytest.raises(HarflowError, match="upgrade harflow"):
        harflow.load_model(model_file.with_name("new"))


def test_a_model_replaces_only_a_model(model_file):
    model = harflow.load_model(model_file)
    harflow.save_model(model, model_file)
    model_file.write_text("path,label\n")
    with pytest.raises(HarflowError, match="no harflow model"):
        harflow.save_model(model, model_file)
    assert model_file.read_text() == "path,label\n"


def test_other_backbone_weights_are_refused(quick_model, dataset, weights, tmp_path):
    model = quick_model("backbone").fit(dataset.clips[:4])
    shutil.copytree(weights, tmp_path / "other")
    arrays = load_file(weights / "model.safetensors")
    save_file({name: 2 * a for name, a in arrays.items()}, tmp_path / "other/model.safetensors")
    with pytest.raises(HarflowError, match="other weights"):
        model.set_params(weights=str(tmp_path / "other")).predict(dataset.clips[:1])
