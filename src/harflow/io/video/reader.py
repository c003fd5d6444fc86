"""Read a video file or a directory of images as upright RGB frames, in bounded memory.

`decoder` is imported lazily, because only video files need PyAV.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path

os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # Failures are raised, with the file's name.

import cv2
import numpy as np

from harflow.core import HarflowError, Video
from harflow.core.clips import as_video
from harflow.core.tracks import TIME_TOLERANCE
from harflow.utils.filesystem import get_natural_key
from harflow.utils.numerics import sample_uniform_indices

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
MAX_VIDEO_OVERRUN = 1.0
"""Seconds by which a span may end after its video does, since users round times up."""
Transform = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class VideoInfo:
    """The length and the displayed size of a video, or of a span of one."""

    frames: int
    fps: float | None
    """The average, if the frame rate varies. None for images without a frame rate."""
    seconds: float | None
    """None if `fps` is None."""
    width: int
    height: int


def read_frames(
    video: Video | np.ndarray, limit: int, transform: Transform, *, max_side: int | None = None
) -> tuple[np.ndarray, int]:
    """Read evenly spaced frames of a clip.

    Parameters
    ----------
    video
        A file, a directory of images, or uint8 frames (frames, height, width[, 3]).
    limit
        The maximum number of frames to return.
    transform
        Applied to each sampled frame, grayscale or RGB, as soon as it is decoded.
    max_side
        If set, a file's frames are subsampled to fit in this many pixels before `transform`. That
        is faster but aliased, so use it only if `transform` averages pixels.

    Returns
    -------
    frames : np.ndarray
        The stacked outputs of `transform`.
    frame_count : int
        The number of frames in the clip.

    Raises
    ------
    HarflowError
        If the clip is unreadable, has fewer than 2 frames, or its frames differ in shape.
    """
    video = as_video(video)
    if isinstance(video, np.ndarray):
        count = len(video)
        frames = [transform(video[index]) for index in sample_frame_indices(count, limit)]
    elif video.path.is_dir():
        paths = list(list_span_images(video).values())
        images = read_images(paths[index] for index in sample_frame_indices(len(paths), limit))
        frames, count = [transform(image) for image in images], len(paths)
    else:
        frames, count = _sample_file(video, limit, transform, max_side)
    prefix = f"{video.path}: " if isinstance(video, Video) else ""
    if count < 2:
        raise HarflowError(f"{prefix}a clip needs at least 2 frames, and this has {count}")
    if len({frame.shape for frame in frames}) > 1:
        raise HarflowError(f"{prefix}the frames differ in shape")
    return np.stack(frames), count


def iter_timed_frames(video: Video) -> Iterator[tuple[float, np.ndarray]]:
    """Decode all frames of `video`. A directory of images needs `video.fps`.

    Yields
    ------
    tuple
        The seconds on a player's clock, and the uint8 RGB image (height, width, 3).
    """
    from harflow.io.video.decoder import open_decoder

    if video.path.is_dir():
        paths, fps = list_span_images(video), _require_fps(video)
        yield from zip((index / fps for index in paths), read_images(paths.values()), strict=True)
        return
    with open_decoder(video.path) as decoder:
        for time, frame in decoder.iter_frames(*get_time_limits(video)):
            yield time, decoder.display.to_rgb(frame)
    _validate_span(video, decoder.end_time)


def scan_video(video: Video) -> VideoInfo:
    """Decode all of `video`, to count its frames and detect damage. `read_duration` is faster."""
    from harflow.io.video.decoder import open_decoder

    if video.path.is_dir():
        height, width, _ = next(read_images(list_images(video.path))).shape
        frame_count = len(list_span_images(video))
        return VideoInfo(frame_count, video.fps, read_duration(video), width, height)
    with open_decoder(video.path) as decoder:
        times = [time for time, _ in decoder.iter_frames(*get_time_limits(video))]
    seconds, fps = _validate_span(video, decoder.end_time), decoder.fps
    if times and abs((times[-1] - times[0]) * fps - (len(times) - 1)) > 0.5:
        fps = (len(times) - 1) / (times[-1] - times[0])
    return VideoInfo(len(times), fps, seconds, decoder.display.width, decoder.display.height)


def read_duration(video: Video | np.ndarray) -> float | None:
    """Read the duration of the clip `video` from the file's header, or else from its packets.

    Returns
    -------
    float or None
        Seconds; None for an array, and for images without a frame rate.
    """
    from harflow.io.video.decoder import read_file_duration

    if isinstance(video, np.ndarray):
        return None
    if not video.path.is_dir():
        return _validate_span(video, read_file_duration(video.path))
    return _validate_span(video, len(list_images(video.path)) / video.fps) if video.fps else None


def sample_frame_indices(count: int, limit: int) -> np.ndarray:
    """Return at most `limit` evenly spaced indices into `count` frames."""
    return sample_uniform_indices(count, min(count, limit))


def get_time_limits(video: Video) -> tuple[float, float]:
    """Return the half-open range of frame times, in seconds, that belong to the clip `video`."""
    end = inf if video.end is None else video.end
    return (video.start or 0.0) - TIME_TOLERANCE, end - TIME_TOLERANCE


def _validate_span(video: Video, duration: float) -> float:
    """Return the seconds of `video` in a recording of `duration`; raise if it lies past the end."""
    if video.start is not None and video.start >= duration:
        bound = f"start ({video.start:g} s)"
    elif video.end is not None and video.end > duration + MAX_VIDEO_OVERRUN:
        bound = f"end ({video.end:g} s)"
    else:
        return (duration if video.end is None else min(video.end, duration)) - (video.start or 0.0)
    raise HarflowError(f"{video.path}: {bound} lies past the recording's end ({duration:.2f} s)")


def _sample_file(
    video: Video, limit: int, transform: Transform, side: int | None, expected: int | None = None
) -> tuple[list[np.ndarray], int]:
    """Sample among `expected` frames, by default the packet count; retry if that count is wrong."""
    from harflow.io.video.decoder import open_decoder

    is_estimate, frames, count = expected is None, [], 0
    with open_decoder(video.path) as decoder:
        if expected is None:
            is_short = 0 < decoder.header_frame_count <= limit
            expected = limit if is_short else decoder.count_packets(*get_time_limits(video))
        indices = set(sample_frame_indices(expected, limit)) if expected > limit else range(limit)
        for _, frame in decoder.iter_frames(*get_time_limits(video)):
            if count in indices:
                frames.append(transform(decoder.display.to_rgb(frame, side)))
            count += 1
    _validate_span(video, decoder.end_time)
    if is_estimate and max(count, limit) != max(expected, limit):
        return _sample_file(video, limit, transform, side, count)
    return frames, count


def list_images(directory: Path) -> list[Path]:
    """List the numbered images in `directory` in order. Of several series, use the RGB one.

    Raises
    ------
    HarflowError
        If there is no series of numbered images, or more than one candidate.
    """
    series: dict[str, list[Path]] = {}
    for path in directory.iterdir():
        is_numbered = re.search(r"\d", path.stem) and not path.name.startswith(".")
        if is_numbered and path.suffix.lower() in IMAGE_SUFFIXES:
            series.setdefault(re.sub(r"\d+", "#", path.stem.casefold()), []).append(path)
    names = sorted([name for name in series if re.search("rgb|colou?r", name)] or series)
    if len(names) != 1:
        error = f"several series of images ({', '.join(names)})" if names else "no numbered images"
        raise HarflowError(f"{directory}: {error}")
    return sorted(series[names[0]], key=lambda path: get_natural_key(path.stem))


def list_span_images(video: Video) -> dict[int, Path]:
    """Return the images in the span of `video`, keyed by their frame index in the directory."""
    paths = dict(enumerate(list_images(video.path)))
    if video.start is None and video.end is None:
        return paths
    fps, (start, end) = _require_fps(video), get_time_limits(video)
    _validate_span(video, len(paths) / fps)
    return {index: path for index, path in paths.items() if start <= index / fps < end}


def _require_fps(video: Video) -> float:
    if not video.fps:
        raise HarflowError(f"{video.path}: images have no frame rate; set fps to use times")
    return video.fps


def read_images(paths: Iterable[Path]) -> Iterator[np.ndarray]:
    """Yield the images at `paths` as uint8 RGB (height, width, 3).

    Depth images use few of their 16 bits, so images deeper than 8 bits are scaled by the maximum
    of the first one that is not black.
    """
    white_level, flags = 0.0, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
    for path in paths:
        data = np.fromfile(path, np.uint8)
        image = cv2.imdecode(data, flags) if data.size else None
        if image is None:
            raise HarflowError(f"{path}: not a readable image")
        if image.dtype != np.uint8:
            white_level = white_level or float(image.max())
            image = cv2.convertScaleAbs(image, alpha=255 / (white_level or 1))
        yield image
