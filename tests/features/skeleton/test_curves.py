import numpy as np
import pytest
from numpy.testing import assert_allclose

from harflow import HarflowError, Skeleton
from harflow.core import Clip, Tracks
from harflow.datasets import florence3d, utkinect
from harflow.features.skeleton.curves import CURVES, STAGES, compute_curve, list_curve_columns
from harflow.models.svm.warping import align_curves, compute_fourier_pyramid
from harflow.preprocessing.normalization import SkeletonNormalizer


@pytest.mark.parametrize(
    ("layout", "sizes"),
    [(utkinect.LAYOUT, (57, 152, 114, 2052)), (florence3d.LAYOUT, (42, 112, 84, 1092))],
)
def test_curves_have_the_published_sizes_and_one_name_per_column(layout, sizes):
    skeleton = Skeleton(np.random.default_rng(0).normal(size=(9, len(layout.joints), 3)), layout)
    for name, size in zip(CURVES, sizes, strict=True):
        values, columns = compute_curve(skeleton, name)
        assert values.shape == (layout.curve_frames, size)
        assert len(set(columns)) == size


@pytest.mark.parametrize("individual_count", [1, 2])
@pytest.mark.parametrize(("feature", "axes"), [*((name, 3) for name in CURVES), ("positions", 2)])
def test_listed_columns_match_the_channels_of_the_stage(dataset, feature, axes, individual_count):
    skeleton = dataset.clips[0].skeleton
    individuals = [skeleton.positions + 2 * index for index in range(individual_count)]
    tracks = Tracks.from_numpy(np.stack(individuals, axis=1)[..., :axes], skeleton.layout)
    normalizer = SkeletonNormalizer(skeleton.layout, axes, individuals=individual_count)
    clip = normalizer.transform(Clip("clip", "label", "subject", tracks=tracks))
    values = STAGES[feature](clip.tracks)[feature]
    columns = list_curve_columns(feature, normalizer)
    assert len(columns) == len(set(columns)) == values.shape[1]
    assert columns[0].startswith("mover ") == (individual_count == 2)


def test_rotation_features_reject_2d_keypoints(dataset):
    skeleton = dataset.clips[0].skeleton
    with pytest.raises(HarflowError, match="quaternions feature needs 3D"):
        compute_curve(Skeleton(skeleton.positions[..., :2], skeleton.layout), "quaternions")
    with pytest.raises(HarflowError, match="se3 feature needs 3D"):
        list_curve_columns("se3", SkeletonNormalizer(skeleton.layout, 2))


def test_warping_undoes_a_change_of_speed():
    nominal = np.repeat(np.arange(4, dtype=np.float32), 3)[:, None]
    warped = np.repeat(np.arange(4, dtype=np.float32), [1, 6, 1, 4])[None, :, None]
    assert_allclose(align_curves(warped, nominal)[0], nominal)


@pytest.mark.parametrize("frames", [35, 74, 76])
def test_the_pyramid_is_the_fft_of_zero_padded_segments(frames):
    series = np.random.default_rng(frames).normal(size=(frames, 2)).astype(np.float32)
    expected = []
    for count in (1, 2, 4):
        for k in range(count):
            segment = series[k * frames // count : (k + 1) * frames // count]
            magnitudes = np.abs(np.fft.fft(segment, frames, axis=0))[: frames // 4]
            expected.append(np.vstack([magnitudes[:1], 2 * magnitudes[1:]]))
    assert_allclose(compute_fourier_pyramid(series[None], 3)[0], np.ravel(expected), atol=1e-4)
