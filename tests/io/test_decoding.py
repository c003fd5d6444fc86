"""Decoding of common containers and codecs, of damaged files, and of image directories."""

import re

import av
import cv2
import numpy as np
import pytest
from footage import make_numbered_frames, read_frame_number, write_footage
from numpy.testing import assert_allclose, assert_array_equal

from harflow import HarflowError, Video
from harflow.io.video import decoder
from harflow.io.video.reader import (
    VideoInfo,
    iter_timed_frames,
    read_duration,
    read_frames,
    scan_video,
)

FORMATS = {
    "h264.mp4": {"g": 12},
    "open-gop.mp4": {"g": 12, "x264-params": "open-gop=1:b-adapt=0"},
    "fragments.mp4": {"g": 12, "muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "index-first.mp4": {"g": 12, "muxer": {"movflags": "faststart"}},
    "hevc.mov": {"codec": "libx265", "g": 12, "x265-params": "log-level=none:pools=none"},
    "h264.mkv": {"g": 12, "muxer": {"cluster_time_limit": "500"}},
    "live.webm": {"codec": "libvpx", "g": 12, "muxer": {"live": "1"}},
    "mjpeg.mkv": {"codec": "mjpeg", "muxer": {"cluster_time_limit": "500"}},
    "mjpeg.avi": {"codec": "mjpeg"},
    "mpeg4.avi": {"codec": "mpeg4", "g": 12, "bf": 2},
    "h264.avi": {"g": 12},
    "camcorder.ts": {"g": 12},
    "mpeg2.mpg": {"codec": "mpeg2video", "g": 12, "bf": 2, "rate": 25},
    "wmv2.wmv": {"codec": "wmv2", "g": 12},
    "bare.h264": {"g": 12},
}


def read_numbers(path, start=None, end=None, limit=1000):
    return read_frames(Video(path, start, end), limit, read_frame_number)[0].tolist()


def get_packet_offset(path, index):
    with av.open(str(path)) as container:
        return list(container.demux())[index].pos


@pytest.fixture
def decodes(monkeypatch):
    """Return a list that gets one item per decoded frame."""
    calls, decode = [], decoder._decode_packets
    monkeypatch.setattr(
        decoder,
        "_decode_packets",
        lambda *args: (calls.append(1) or frame for frame in decode(*args)),
    )
    return calls


@pytest.mark.parametrize("name", FORMATS)
def test_span_is_read_in_one_decoding_pass(tmp_path, name, decodes):
    path = write_footage(tmp_path / name, make_numbered_frames(100), **FORMATS[name])
    rate = FORMATS[name].get("rate", 10)
    assert read_numbers(path, limit=4) == [12, 37, 62, 87]
    assert len(decodes) == 100
    assert scan_video(Video(path)) == VideoInfo(100, rate, pytest.approx(100 / rate), 80, 48)
    assert read_duration(Video(path)) == pytest.approx(100 / rate, abs=0.21)
    for first in [*range(44, 58, 2), 0, 95]:
        assert read_numbers(path, first / rate, (first + 5) / rate) == list(range(first, first + 5))


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "mpeg4.avi", "camcorder.ts"])
def test_span_of_a_long_video_decodes_few_other_frames(tmp_path, name, decodes):
    path = write_footage(tmp_path / name, make_numbered_frames(1000), **FORMATS[name])
    assert read_numbers(path, 90, 92, limit=2) == [905, 915]
    assert len(decodes) < 80


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "live.webm", "camcorder.ts"])
@pytest.mark.parametrize("seed", range(2))
def test_variable_rate_with_a_late_first_timestamp(tmp_path, name, seed):
    random = np.random.default_rng(seed)
    ticks = np.cumsum([0, *random.choice([1, 1, 1, 2, 7], 149)])
    path = write_footage(
        tmp_path / name, make_numbered_frames(150), ticks=ticks + 70 * seed, **FORMATS[name]
    )
    assert_allclose([time for time, _ in iter_timed_frames(Video(path))], ticks / 10, atol=1e-3)
    assert scan_video(Video(path)).fps == pytest.approx(1490 / ticks[-1])
    for start in random.uniform(0, ticks[-1] / 10 - 2, 6):
        inside = (ticks / 10 >= start) & (ticks / 10 < start + 2)
        assert read_numbers(path, start, start + 2) == np.flatnonzero(inside).tolist()


def test_appended_recordings_get_continuous_timestamps(tmp_path):
    parts = [
        write_footage(tmp_path / "a.ts", part, g=12).read_bytes()
        for part in np.split(make_numbered_frames(80), 2)
    ]
    (tmp_path / "both.ts").write_bytes(b"".join(parts))
    times = [time for time, _ in iter_timed_frames(Video(tmp_path / "both.ts"))]
    assert_allclose(times, np.arange(80) / 10, atol=1e-3)
    for first in (15, 30, 60):
        assert read_numbers(tmp_path / "both.ts", first / 10, first / 10 + 1)[0] == first


def test_a_stream_that_begins_between_keyframes(tmp_path):
    path = write_footage(tmp_path / "a.ts", make_numbered_frames(60), g=12, sc_threshold=0)
    path.write_bytes(path.read_bytes()[188 * 15 :])
    assert read_numbers(path) == list(range(12, 60))
    assert read_numbers(path, limit=2) == [24, 48]


@pytest.mark.parametrize("span", [(1, 60), (5, None), (5.5, 5.9), (1e30, None)])
@pytest.mark.parametrize("name", ["h264.mp4", "live.webm", "mjpeg.avi", "camcorder.ts"])
def test_a_span_past_the_end_is_an_error(tmp_path, name, span):
    video = Video(write_footage(tmp_path / name, make_numbered_frames(50), **FORMATS[name]), *span)
    for read in (scan_video, read_duration, lambda video: read_frames(video, 9, read_frame_number)):
        with pytest.raises(HarflowError, match=r"past the recording's end \(5.00 s\)"):
            read(video)
    assert read_numbers(video.path, 4.8, 5.5) == [48, 49]
    assert read_duration(Video(video.path, 4, 5.5)) == pytest.approx(1)


@pytest.mark.parametrize(
    "name", ["h264.mp4", "h264.mkv", "mjpeg.mkv", "mjpeg.avi", "mpeg4.avi", "camcorder.ts"]
)
@pytest.mark.parametrize("threads", ["1", "3"])
def test_damage_is_an_error_with_its_time(tmp_path, monkeypatch, name, threads):
    monkeypatch.setenv("HARFLOW_WORKERS", threads)
    monkeypatch.setattr(decoder, "MAX_SINGLE_THREAD_PIXELS", 0)
    path = write_footage(tmp_path / name, make_numbered_frames(100, noise=255), **FORMATS[name])
    content = np.fromfile(path, np.uint8)
    content[get_packet_offset(path, 50) + 20 : get_packet_offset(path, 66)] = 0
    content.tofile(path)
    with pytest.raises(HarflowError, match=f"{name}: the file is .*damaged at about") as caught:
        read_numbers(path)
    assert float(re.findall(r"about (.*) s", str(caught.value))[0]) == pytest.approx(5, abs=0.8)
    assert read_numbers(path, 1, 4) == list(range(10, 40))
    if name != "camcorder.ts":  # It has no index to seek past the damage.
        assert read_numbers(path, 9.7) == [97, 98, 99]


@pytest.mark.parametrize(
    "name", ["h264.mp4", "index-first.mp4", "fragments.mp4", "h264.mkv", "mjpeg.avi", "mpeg4.avi"]
)
def test_truncated_file_is_rejected(tmp_path, name):
    path = write_footage(tmp_path / name, make_numbered_frames(50, noise=255), **FORMATS[name])
    content = path.read_bytes()
    for size in (get_packet_offset(path, 42), len(content) * 4 // 5):
        path.write_bytes(content[:size])
        with pytest.raises(HarflowError, match="truncated"):
            read_numbers(path)


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "camcorder.ts"])
def test_audio_longer_than_the_video_is_no_truncation(tmp_path, name):
    path = write_footage(
        tmp_path / name,
        make_numbered_frames(20),
        audio_seconds=5,
        ticks=[*range(10), *range(20, 30)],
    )
    assert read_numbers(path) == list(range(20))


def test_files_without_video_are_rejected(tmp_path):
    write_footage(tmp_path / "sound.mp4", [], audio_seconds=1)
    write_footage(tmp_path / "a.mp4", make_numbered_frames(5))
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.txt").write_text("wave, then bow\n" * 300)
    (tmp_path / "notes.mp4").write_text("wave, then bow\n" * 300)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    causes = {"sound.mp4": "only audio", "empty.mp4": "is empty", "absent.mp4": "no such file"}
    causes |= dict.fromkeys(["notes.txt", "notes.mp4", "list.mp4"], "not a readable video")
    for name, cause in causes.items():
        for read in (scan_video, read_duration):
            with pytest.raises(HarflowError, match=f"{name}: .*{cause}"):
                read(Video(tmp_path / name))


@pytest.mark.parametrize("name", ["index-first.mp4", "h264.mkv", "mpeg4.avi", "camcorder.ts"])
def test_random_bytes_in_a_file_raise_only_harflow_errors(tmp_path, name):
    path = write_footage(tmp_path / name, make_numbered_frames(30), **FORMATS[name])
    original, random, error_count = np.fromfile(path, np.uint8), np.random.default_rng(0), 0
    for _ in range(25):
        content = original.copy()
        content[random.integers(0, len(content), 8)] = random.integers(0, 256, 8)
        content.tofile(path)
        try:
            read_numbers(path, random.choice([None, 1.5]))
        except HarflowError:
            error_count += 1
    assert error_count


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_frames_are_rotated_flipped_and_scaled_as_displayed(tmp_path, degrees, mirrored):
    def prepare_stream(stream):
        stream.set_display_rotation(degrees, hflip=mirrored)
        stream.codec_context.sample_aspect_ratio = 2

    stored = np.zeros((32, 48, 3), np.uint8)
    stored[:16, :16] = 255
    video = Video(write_footage(tmp_path / "a.mp4", [stored] * 3, prepare=prepare_stream))
    expected = np.rot90(stored.repeat(2, axis=1), degrees // 90)[:, :: -1 if mirrored else 1]
    assert_array_equal(read_frames(video, 3, lambda frame: frame)[0][0] > 127, expected > 127)
    assert (scan_video(video).height, scan_video(video).width) == expected.shape[:2]


@pytest.mark.parametrize(
    ("curve", "encoded", "expected"),
    [
        ("arib-std-b67", [(120, 120, 120), (150, 100, 90)], [(120, 120, 120), (184, 94, 88)]),
        ("smpte2084", [(97, 97, 97), (148, 148, 148)], [(108, 108, 108), (228, 228, 228)]),
    ],
)
def test_10_bit_hdr_is_converted_to_sdr(tmp_path, curve, encoded, expected):
    def prepare_stream(stream):
        stream.codec_context.pix_fmt = "yuv420p10le"

    frames = [np.full((32, 32, 3), colour, np.uint8) for colour in encoded]
    tags = {"color_trc": curve, "color_primaries": "bt2020"}
    path = write_footage(tmp_path / "a.mov", frames, prepare=prepare_stream, qp=0, **tags)
    assert_allclose(read_frames(Video(path), 2, lambda frame: frame[9, 9])[0], expected, atol=6)


@pytest.mark.parametrize("name", ["h264.mp4", "mjpeg.avi", "mpeg4.avi"])
def test_pixels_match_opencv_which_stored_models_were_trained_on(tmp_path, name):
    path = write_footage(tmp_path / name, make_numbered_frames(3, noise=255), **FORMATS[name])
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
    for _, frame in iter_timed_frames(Video(path)):
        assert_array_equal(frame, capture.read()[1][..., ::-1])


@pytest.mark.parametrize("pattern", ["RGB_{}.png", "{:04}.png", "Bild {}.PNG"])
def test_images_are_in_numeric_order(tmp_path, pattern):
    for number in range(8, 13):
        cv2.imwrite(tmp_path / pattern.format(number), make_numbered_frames(13)[number])
    (tmp_path / "notes.txt").touch()
    assert read_numbers(tmp_path) == [8, 9, 10, 11, 12]
    assert scan_video(Video(tmp_path)) == VideoInfo(5, None, None, 80, 48)
    assert read_duration(Video(tmp_path)) is None
    with pytest.raises(HarflowError, match="no frame rate"):
        read_numbers(tmp_path, 0, 1)


def test_images_with_a_frame_rate_are_trimmed_like_a_file(tmp_path):
    for number, frame in enumerate(make_numbered_frames(20)):
        cv2.imwrite(tmp_path / f"{number + 1}.png", frame)
    span = Video(tmp_path, 1, 2, fps=5)
    assert read_frames(span, 9, read_frame_number)[0].tolist() == [5, 6, 7, 8, 9]
    assert [(time, read_frame_number(frame)) for time, frame in iter_timed_frames(span)][:2] == [
        (1, 5),
        (1.2, 6),
    ]
    assert scan_video(span) == VideoInfo(5, 5, 1, 80, 48)
    assert read_duration(Video(tmp_path, fps=5)) == 4
    with pytest.raises(HarflowError, match="past the recording's end"):
        read_frames(Video(tmp_path, 1, 9, fps=5), 9, read_frame_number)


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "camcorder.ts"])
def test_clock_starts_with_the_sound_if_the_picture_is_late(tmp_path, name):
    frames = make_numbered_frames(60)
    path = write_footage(tmp_path / name, frames, ticks=range(20, 80), audio_seconds=8, g=10)
    times = np.array([time for time, _ in iter_timed_frames(Video(path))])
    # Matroska and MPEG-TS do not hide the 0.128 s with which the audio encoder starts.
    assert_allclose(times, np.arange(20, 80) / 10, atol=0.001 if name == "h264.mp4" else 0.13)
    assert read_numbers(path, times[40], times[45]) == list(range(40, 45))
    assert read_duration(Video(path)) == pytest.approx(8, abs=0.3)


@pytest.mark.parametrize("name", ["camcorder.ts", "live.webm"])
def test_lost_end_is_detected_without_a_stated_length(tmp_path, name):
    path = write_footage(tmp_path / name, make_numbered_frames(50, noise=60), **FORMATS[name])
    path.write_bytes(path.read_bytes()[: get_packet_offset(path, 42) + 100])
    with pytest.raises(HarflowError, match="truncated"):
        scan_video(Video(path))
