"""Write frames with timestamps to an MP4 file, in constant memory."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import Colorspace

TIME_BASE = Fraction(1, 90_000)
"""The unit of timestamps, in seconds: common frame durations are integer multiples of it."""
ENCODER_OPTIONS = {"preset": "veryfast", "crf": "23", "bf": "0"}
"""Without B-frames, packets are in display order, so each one lasts until the next."""


def write_video(path: Path, frames: Iterable[tuple[float, np.ndarray]]) -> None:
    """Encode `frames` as H.264 without audio.

    Parameters
    ----------
    path
        The output file.
    frames
        Each frame's time in seconds, and its uint8 RGB image (height, width, 3). An odd height or
        width is padded by one pixel.
    """
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", options=ENCODER_OPTIONS, time_base=TIME_BASE)
        codec = stream.codec_context
        codec.time_base, codec.colorspace = TIME_BASE, Colorspace.ITU601  # As in PyAV's conversion.
        last_pts: int | None = None
        step = 0
        for time, pixels in frames:
            height, width, _ = pixels.shape
            padded = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
            frame = av.VideoFrame.from_ndarray(padded, format="rgb24")
            pts = round(time / TIME_BASE)
            if last_pts is None:
                codec.height, codec.width, _ = padded.shape
            else:
                step = max(pts - last_pts, 1)
                pts = last_pts + step
            frame.pts, frame.time_base, last_pts = pts, TIME_BASE, pts
            container.mux(stream.encode(frame))
        for packet in stream.encode():
            packet.duration = step  # The last frame gets the duration of the previous one.
            container.mux(packet)
