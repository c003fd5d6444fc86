"""What a notebook passes, and what it gets back."""

import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import harflow
from harflow import HarflowError
from harflow.models.weighting import softmax


@pytest.fixture(scope="module")
def arrays(dataset):
    return [clip.skeleton.positions for clip in dataset]


def test_arrays_lists_and_clips_give_one_result(dataset, arrays):
    def compute_probabilities(clips):
        model = harflow.make_model("kernel").fit(clips, dataset.labels, dataset.subjects)
        return model.predict_proba(clips)

    expected = compute_probabilities(
        [harflow.Clip(str(n), skeleton=a) for n, a in enumerate(arrays)]
    )
    assert_allclose(compute_probabilities(arrays), expected)
    assert_allclose(compute_probabilities([array.tolist() for array in arrays]), expected)
    stacked = np.stack([array[:15] for array in arrays])
    assert_allclose(compute_probabilities(stacked), compute_probabilities(list(stacked)))


def test_a_model_takes_arrays_and_paths_for_the_joints_that_it_learned(dataset, arrays):
    model = harflow.make_model("kernel").fit(dataset.clips[:12])
    expected = model.predict_proba(dataset.clips[12:])
    assert_allclose(model.predict_proba(arrays[12:]), expected)
    paths = [clip.recording.keypoints for clip in dataset.clips[12:]]
    assert_allclose(model.predict_proba(paths), expected)


def test_evaluate_takes_a_list_of_clips_or_arrays_with_numbers_for_labels(dataset, arrays):
    model = harflow.make_model("kernel")
    expected = harflow.evaluate(model, dataset)
    assert harflow.evaluate(model, list(dataset)).metrics == expected.metrics
    numbers = np.unique(dataset.labels, return_inverse=True)[1]
    subjects = pd.Series(dataset.subjects).astype(int)
    result = harflow.evaluate(model, arrays, labels=numbers, subjects=subjects)
    assert result.accuracy > 0.5
    assert set(model.fit(arrays, numbers).predict(arrays)) == set(range(6))


class Gentle(harflow.Kernel):
    mirror = "never"
    strength: float = 0.5

    def variants(self, features):
        return {rule: p**self.strength for rule, p in super().variants(features).items()}


class Centroids(harflow.Model):
    def __init__(self, sharpness=1.0):
        self.sharpness = sharpness

    def describe(self, clip):
        return {"spread": clip.skeleton.positions.std(axis=0).ravel()}

    def learn(self, features, targets, subjects):
        rows = features["spread"]
        return {"means": np.stack([rows[targets == k].mean(axis=0) for k in np.unique(targets)])}

    def variants(self, features):
        distances = np.linalg.norm(features["spread"][:, None] - self.state_["means"], axis=2)
        return {"only": softmax(-self.sharpness * distances)}


@pytest.mark.parametrize("model", [Gentle(strength=0.25), Centroids(3.0)], ids=repr)
def test_a_users_subclass_works_everywhere(dataset, model, tmp_path):
    assert repr(clone(model)) in ("Gentle(strength=0.25)", "Centroids(sharpness=3.0)")
    result = harflow.evaluate(model, dataset)
    assert (result.model, result.accuracy > 0.5) == (type(model).__name__, True)
    harflow.save_model(trained := clone(model).fit(dataset), tmp_path / "model")
    loaded = harflow.load_model(tmp_path / "model")
    assert type(loaded) is type(model)
    assert_allclose(loaded.predict_proba(dataset), trained.predict_proba(dataset))
    assert len(harflow.predict(loaded, dataset)) == len(dataset)
    assert Gentle().mirror == "never"


@pytest.mark.parametrize(
    "invalid",
    [None, 3, "clips.csv", {"a": 1}, [], [None, None], [1.0, 2.0], [{}, {}], np.zeros((2, 9)),
     np.zeros(()), pd.DataFrame({"a": [1, 2]}), [[[1, 2], [3]], [[1]]], [["a"], ["b"]]],
    ids=lambda invalid: repr(invalid)[:20],
)  # fmt: skip
def test_anything_else_says_what_is_expected(dataset, invalid):
    trained = harflow.make_model("kernel").fit(dataset.clips[:4])
    calls = [
        lambda: harflow.make_model("kernel").fit(invalid, ["a", "b"]),
        lambda: harflow.make_model("kernel").fit(
            dataset.clips[:3], [] if invalid is None else invalid
        ),
        lambda: trained.predict(invalid),
        lambda: harflow.predict(trained, invalid),
        lambda: harflow.predict(invalid, dataset),
        lambda: harflow.evaluate(trained, invalid),
        lambda: harflow.evaluate(invalid, dataset),
        lambda: harflow.score(trained, invalid),
        lambda: harflow.check(invalid),
        lambda: harflow.make_model(invalid),
        lambda: harflow.load_dataset(invalid),
        lambda: harflow.load_model(invalid),
        lambda: harflow.save_model(invalid, "never"),
    ]
    for call in calls:
        with pytest.raises(HarflowError):
            call()


def test_clips_without_labels_and_a_lone_clip_are_refused(dataset, arrays):
    with pytest.raises(HarflowError, match="needs a label for clip 0; give the labels"):
        harflow.make_model("kernel").fit(arrays)
    with pytest.raises(HarflowError, match=r"a list of clips.*not one Clip"):
        harflow.make_model("kernel").fit(dataset[0])


def test_a_notebook_shows_names_docstrings_and_short_reprs(dataset):
    assert {"evaluate", "predict", "Tracks", "make_model"} <= set(dir(harflow))
    for name in harflow.__all__:
        assert inspect.getdoc(member := getattr(harflow, name)), name
        assert not inspect.isfunction(member) or inspect.signature(member).parameters, name
    model = harflow.make_model("kernel", mirror="never")
    assert repr(model) == "Kernel(mirror='never')"
    for instance in (dataset, dataset[0], dataset[0].tracks, harflow.evaluate(model, dataset)):
        assert len(repr(instance)) < 120
