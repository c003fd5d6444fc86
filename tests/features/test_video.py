from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch
from gpu import devices
from numpy.testing import assert_allclose, assert_array_equal

from harflow import Clip
from harflow.features.video import augmentation, dinov2
from harflow.features.video.views import person_frames, sample_linear_segments
from harflow.models.clique import warp
from harflow.utils.devices import limit_torch_threads


@pytest.mark.parametrize("seed", range(20))
def test_segments_are_ordered_and_share_no_frame(seed):
    segments, frames, extra_count = np.random.default_rng(seed).integers((1, 1, 0), (9, 12, 200))
    indices = sample_linear_segments(segments + extra_count, segments, frames)
    assert indices.shape == (segments, frames)
    assert 0 <= indices.min() <= indices.max() < segments + extra_count
    assert (np.diff(indices) >= 0).all()
    assert (indices[1:, 0] > indices[:-1, -1]).all()


def render_scene(size=(240, 320), shake=0, light=1.0):
    """Render a small bright disc that oscillates off-centre over a textured background."""
    rng = np.random.default_rng(0)
    background = cv2.GaussianBlur(rng.uniform(0, 160, np.add(size, 20)), (0, 0), 2) * 3 - 160
    frames = []
    for time in range(24):
        frame = background.clip(0, 160)
        cv2.circle(frame, (60, round(70 + 12 * np.sin(time / 2))), 7, 255, -1)
        y, x = 10 + rng.integers(-shake, shake + 1, 2)
        frames.append(frame[y : y + size[0], x : x + size[1]] * light)
    return np.array(frames).astype(np.uint8)


@pytest.mark.parametrize("conditions", [{}, {"size": (320, 180)}, {"light": 0.12}, {"shake": 9}])
def test_a_small_person_fills_the_view_under_any_conditions(conditions):
    grey = person_frames(render_scene(**conditions))["grey"]
    fractions = (grey > 0.85 * grey.max()).mean(axis=(1, 2))  # It is 0.002 of the whole frame.
    assert fractions.min() > 0.025
    assert grey.max() > 180


@pytest.mark.parametrize("frames", [render_scene()[:1].repeat(5, 0), np.zeros((2, 9, 7), np.uint8)])
@pytest.mark.parametrize("name", ["backbone", "clique", "clique-tuned"])
def test_a_clip_without_motion_has_finite_features(quick_model, name, frames):
    actual = quick_model(name).describe(Clip("still", video=frames))
    assert all(np.isfinite(array).all() for array in actual.values())


@devices
def test_the_selected_patches_are_embedded_as_dinov2_embeds_them(weights, device):
    from transformers import Dinov2Model

    reference = Dinov2Model.from_pretrained(weights)
    frames = np.random.default_rng(0).integers(0, 255, (2, 168, 168, 3), np.uint8)  # 144 patches
    views = dinov2.compute_tokens(frames, str(weights), True, device, "float32")
    for actual, view in zip(views, (frames, frames[:, :, ::-1]), strict=True):
        pixels = torch.tensor((view / 255 - dinov2.IMAGENET_MEAN) / dinov2.IMAGENET_STD).float()
        expected = reference(pixels.permute(0, 3, 1, 2)).last_hidden_state.detach().numpy()
        assert_allclose(np.sort(actual, axis=1), np.sort(expected, axis=1), atol=1e-4)


def test_bfloat16_gives_nearly_the_same_tokens(weights):
    frames = np.random.default_rng(0).integers(0, 255, (2, 196, 196, 3), np.uint8)
    actual = (
        dinov2.compute_tokens(frames, str(weights), False, "cpu", dtype)
        for dtype in ("float32", "bfloat16")
    )
    assert_allclose(*actual, atol=0.1)


def test_a_clips_transforms_depend_on_its_id_and_the_seed_alone():
    def draw_transforms(clip, seed):
        settings = {"epochs": 3, "rotation": 8, "shift": 0.1, "zoom": 0.1}
        return augmentation.transforms(clip, seed=seed, **settings)["transforms"]

    first = draw_transforms("a", 0)
    assert (first != draw_transforms("b", 0))[:, 0].all()
    assert (first != draw_transforms("a", 1))[:, 0].all()
    assert_array_equal(first, draw_transforms("a", 0))


def test_a_rotation_keeps_shapes_in_a_wide_frame():
    clip = torch.rand(1, 2, 1, 6, 10)
    table = torch.tensor([[90.0, *augmentation.IDENTITY[1:]]])
    rotated = warp.warp_clips(
        clip, warp.build_affine_maps(table, 6, 10), warp.build_pixel_grid(6, 10)
    )
    assert_allclose(rotated[..., 2:8], clip[..., 2:8].rot90(1, (3, 4)), atol=1e-5)


@pytest.mark.parametrize("frames", [4, 5, 11])
def test_many_frames_are_warped_as_torch_warps_one(frames):
    generator = torch.Generator().manual_seed(frames)
    clips, grid = torch.rand(3, frames, 1, 7, 9, generator=generator), warp.build_pixel_grid(7, 9)
    maps = torch.randn(3, 3, 2, generator=generator)
    expected = torch.cat(
        [warp.warp_clips(frame, maps, grid) for frame in clips.split(1, dim=1)], dim=1
    )
    torch.testing.assert_close(warp.warp_clips(clips, maps, grid), expected)


def test_only_the_embedding_threads_are_limited_to_one_torch_thread():
    with limit_torch_threads(2):
        with dinov2._get_thread_pool.__wrapped__(3, 0) as pool:
            assert set(pool.map(lambda _: torch.get_num_threads(), range(30))) == {1}
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2
