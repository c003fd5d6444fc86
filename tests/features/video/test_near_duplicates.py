"""Near-duplicate detection among synthetic takes from one fixed camera."""

import cv2
import numpy as np
import pytest
from footage import write_footage

from harflow import Clip, Video
from harflow.features.video.near_duplicates import find_near_duplicates, thumbnails

BACKGROUND = cv2.GaussianBlur(np.random.default_rng(0).uniform(0, 255, (120, 160)), (0, 0), 3)


def render_take(seed, frames=40):
    """Render an arm that waves at a fixed position, with a speed that varies by `seed`."""
    rng = np.random.default_rng(seed)
    angles = np.sin(np.cumsum(rng.uniform(0.1, 0.5, frames))) * rng.uniform(0.9, 1.1)
    images = []
    for angle in angles:
        frame = BACKGROUND + rng.normal(0, 2, BACKGROUND.shape)
        hand = round(80 + 45 * np.sin(angle)), round(80 - 45 * np.cos(angle))
        images.append(cv2.line(frame, (80, 80), hand, 20, 7))
    return np.array(images).astype(np.uint8)


@pytest.fixture(scope="module")
def takes():
    return [thumbnails(render_take(seed)) for seed in range(20)]


EDITS = {
    "re-encoded": lambda frames: frames,
    "resized": lambda frames: [cv2.resize(frame, (96, 72)) for frame in frames],
    "enlarged": lambda frames: [cv2.resize(frame, (800, 600)) for frame in frames[:15]],
    "lower frame rate": lambda frames: frames[::3],
    "higher frame rate": lambda frames: frames[np.arange(0, 40, 0.8).astype(int)],
    "trimmed": lambda frames: frames[3:-5],
    "excerpt": lambda frames: frames[22:32],
    "within a longer file": lambda frames: [*render_take(98, 200), *frames, *render_take(99)],
    "brighter": lambda frames: frames + 8,
}


@pytest.mark.parametrize("edit", EDITS)
def test_only_the_duplicate_is_detected(tmp_path, takes, edit):
    path = write_footage(tmp_path / "copy.mp4", EDITS[edit](render_take(7)), preset="veryfast")
    assert find_near_duplicates([*takes, thumbnails(Video(path))]) == [(7, 20)]


def test_many_duplicates_of_one_clip_are_all_linked(takes):
    pairs = find_near_duplicates([takes[0]] * 9 + takes[1:])
    assert {index for pair in pairs for index in pair} == set(range(9))


def test_static_clips_are_duplicates_only_if_equal():
    rng = np.random.default_rng(0)
    static = [
        (BACKGROUND + rng.normal(0, 4, (9, *BACKGROUND.shape))).astype(np.uint8) for _ in range(3)
    ]
    assert find_near_duplicates([thumbnails(frames) for frames in [*static, static[1]]]) == [(1, 3)]


def test_few_clips_and_few_frames(takes):
    assert find_near_duplicates([]) == find_near_duplicates(takes[:1]) == []
    short = thumbnails(render_take(0, 2))
    assert short["count"] == 2
    assert find_near_duplicates([short, takes[1], short]) == [(0, 2)]


def test_no_two_demo_clips_are_duplicates(dataset):
    assert find_near_duplicates([thumbnails(clip.video) for clip in dataset]) == []


def test_thumbnails_are_decoded_once(tmp_path, monkeypatch):
    monkeypatch.setenv("HARFLOW_CACHE", str(tmp_path / "cache"))
    clip = Clip("take", video=write_footage(tmp_path / "take.mp4", render_take(0, 9)))
    first = thumbnails.run_clip(clip, {})
    monkeypatch.delattr("harflow.features.video.near_duplicates.read_frames")
    cached = thumbnails.run_clip(clip, {})
    assert int(cached["count"]) == 9
    assert find_near_duplicates([first, cached]) == [(0, 1)]
