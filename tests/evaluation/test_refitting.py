"""One estimator instance can be fitted on video and on keypoints, in either order."""

from dataclasses import replace

import pytest
from numpy.testing import assert_array_equal

import harflow


@pytest.fixture(scope="module")
def clips(dataset):
    """Four clips of 2 classes and 2 subjects, as video only and as keypoints only."""
    subset = dataset.clips[:2] + dataset.clips[6:8]
    return {
        "video": [replace(clip, tracks=None, recording=None) for clip in subset],
        "skeleton": [replace(clip, video=None, recording=None) for clip in subset],
    }


def make_svm(weights):
    return harflow.make_model("svm-positions", networks=str(weights))


@pytest.mark.parametrize(("first", "second"), [("video", "skeleton"), ("skeleton", "video")])
def test_a_refitted_model_predicts_as_a_fresh_one(clips, weights, first, second):
    refitted = make_svm(weights).fit(clips[first])
    assert refitted.kinds == (first,)
    refitted.fit(clips[second])
    fresh = make_svm(weights).fit(clips[second])
    assert refitted.kinds == fresh.kinds == (second,)
    assert_array_equal(refitted.predict_proba(clips[second]), fresh.predict_proba(clips[second]))


def test_fitting_never_changes_the_class_of_a_model(clips, weights):
    model = make_svm(weights)
    expected = type(model)
    for kind in ("video", "skeleton", "video"):
        assert model.fit(clips[kind]) is model
        assert type(model) is expected
