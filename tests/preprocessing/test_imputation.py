"""Seeded properties of gap interpolation and outlier removal."""

import numpy as np
import pytest
from figures import FRAMES, make_action, make_clip
from numpy.testing import assert_allclose, assert_array_equal

from harflow.preprocessing.imputation import interpolate_frames, interpolate_gaps, mask_outliers
from harflow.preprocessing.motion import mask_outlier_joints
from harflow.preprocessing.poses import clean_skeleton, impute_pair

pytestmark = pytest.mark.parametrize("seed", range(5))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gaps_are_linear_with_constant_edges(seed, dtype):
    random = np.random.default_rng(seed)
    lines = (np.arange(30)[:, None, None] * random.normal(size=(5, 3)) + 1).astype(dtype)
    valid = random.random((30, 5)) < 0.5
    valid[:, 0] = False
    values = np.where(valid[..., None], lines, np.nan)
    filled = interpolate_gaps(values, valid)
    assert filled.dtype == dtype
    assert np.isnan(values[~valid]).all()
    assert_array_equal(filled[valid], lines[valid])
    assert_array_equal(filled[:, 0], 0)
    for joint in range(1, 5):
        frames = np.arange(30).clip(*np.flatnonzero(valid[:, joint])[[0, -1]])
        assert_allclose(filled[:, joint], lines[frames, joint], atol=1e-4)


def test_frame_interpolation_agrees_with_gap_interpolation(seed):
    random = np.random.default_rng(seed)
    values, valid = random.normal(size=(30, 4, 2)), random.random(30) < 0.5
    indices = np.interp(np.arange(30), np.flatnonzero(valid), np.arange(valid.sum()))
    expected = interpolate_gaps(values, valid[:, None])
    assert_allclose(interpolate_frames(values[valid], indices), expected, atol=1e-12)


def test_an_outlier_masks_all_its_source_joints(seed):
    random = np.random.default_rng(seed)
    positions, distances = random.normal(size=(20, 3, 2)), random.random((20, 2))
    masked = mask_outliers(positions, distances, np.array([0.3, 0.7]), [[0.5, 0.5, 0], [0, 0, 1]])
    outliers = (distances > (0.3, 0.7))[:, [0, 0, 1]]
    assert np.isnan(masked[outliers]).all()
    assert_array_equal(masked[~outliers], positions[~outliers])


def test_clips_and_long_recordings_remove_the_same_outlier(seed):
    corrupted, missing = make_action("wave", seed), make_action("wave", seed)
    clean = make_clip(missing).skeleton
    index = np.random.default_rng(seed).integers(FRAMES), clean.layout.joints.index("left_wrist")
    corrupted[index], missing[index] = 50, np.nan
    assert_array_equal(mask_outlier_joints(corrupted), missing)
    actual, expected = (clean_skeleton(make_clip(p).skeleton)[1] for p in (corrupted, missing))
    assert_array_equal(actual, expected)


def test_pair_bridges_a_frame_that_holds_only_an_outlier(seed):
    first, second = make_action("wave", seed), make_action("bow", seed)
    first[5 + seed] = np.nan
    _, expected = impute_pair(make_clip(first, second).tracks)
    first[5 + seed, make_clip(first).tracks.layout.joints.index("left_wrist")] = 100
    assert_allclose(impute_pair(make_clip(first, second).tracks)[1], expected)
