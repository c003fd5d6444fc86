"""Convert spans and annotations to seconds on a recording's clock, and check that they fit it."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from harflow.core import HarflowError, Recording, Tracks, Video
from harflow.io.annotations.frame_labels import MAX_ROWS
from harflow.io.tables.spans import Span

MAX_KEYPOINT_OVERRUN = 0.5
"""Seconds by which a span may end after its keypoints do, since users round times up."""
MAX_FRAME_COUNT_ERROR = 2
"""Frames by which two programs may differ in counting the frames of one video."""
NO_FRAME_RATE = "has no times; give its frame rate in an `fps` column of the table, or with --fps"


class RowError(HarflowError):
    """An error whose rows are reported in one message with all others of the same `cause`."""

    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message)
        self.cause = cause


def read_video_start(path: Path | None) -> float:
    """Return the time of the first frame of the video file `path`; 0 if there is no such file."""
    if path is None or not path.is_file():
        return 0.0
    from harflow.io.video.decoder import open_decoder

    # A model that needs the video reports its errors.
    with suppress(HarflowError), open_decoder(path) as decoder:
        return decoder.start_time
    return 0.0


def align_tracks(tracks: Tracks, video_start: float) -> Tracks:
    """Shift `tracks` that count from a video's first frame, which is at `video_start` seconds."""
    if tracks.times is None or not len(tracks) or tracks.times[0] >= video_start / 2:
        return tracks
    return replace(tracks, times=tracks.times + video_start) if video_start else tracks


@dataclass(frozen=True)
class RecordingClock:
    """The times of `recording`, whose first frame is at `origin` seconds.

    `fps` is the rate from the table. It converts frame numbers, even if the recording has times.
    """

    recording: Recording
    fps: float | None
    origin: float = 0.0

    @cached_property
    def limits(self) -> list[tuple[Path | None, float, float]]:
        """The path, the end in seconds and the allowed overrun of each of the recording's files."""
        recording, limits = self.recording, []
        if recording.tracks is not None and (end := recording.tracks.end) is not None:
            limits.append((recording.keypoints, end, MAX_KEYPOINT_OVERRUN))
        if recording.video:
            from harflow.io.video.reader import MAX_VIDEO_OVERRUN, read_duration

            if duration := read_duration(Video(recording.video, fps=recording.fps)):
                limits.append((recording.video, duration, MAX_VIDEO_OVERRUN))
        return limits

    @property
    def end(self) -> float:
        """The time at which the shortest of the recording's files ends."""
        return min((end for _, end, _ in self.limits), default=math.inf)

    @cached_property
    def frame_rate(self) -> float | None:
        """`fps`, or else the rate of the keypoints."""
        return self.fps or (self.recording.tracks.fps if self.recording.tracks else None)

    def require_timestamps(self) -> None:
        """Raise `HarflowError` if the recording has neither times nor a frame rate."""
        recording = self.recording
        if recording.tracks is not None and recording.tracks.times is None:
            raise RowError(f"{recording.keypoints} {NO_FRAME_RATE}", "no frame rate")
        if recording.video and recording.video.is_dir() and not recording.fps:
            raise RowError(f"{recording.video} {NO_FRAME_RATE}", "no frame rate")

    def to_seconds(self, span: Span) -> tuple[float | None, float | None]:
        """Return the start and the end of `span` in seconds."""
        if not span.in_frames:
            return span.start, span.end
        start, end = (t if t is None else t + self.origin for t in span.to_seconds(self.frame_rate))
        return start, end

    def check_bounds(self, start: float, end: float | None, name: str) -> None:
        """Raise if the span `name`, from `start` to `end` seconds, lies outside the recording."""
        span = f"{name} from {start:.10g} s to " + ("the end" if end is None else f"{end:.10g} s")
        tracks = self.recording.tracks
        if tracks and tracks.times is not None and end is not None and end <= tracks.times[0]:
            first = f"{self.recording.keypoints}, whose first time is {tracks.times[0]:.10g} s"
            raise RowError(f"{span} lies before the start of {first}", "before the start")
        for path, limit, tolerance in self.limits:
            if start >= limit or (end or 0) > limit + tolerance:
                message = f"{span} lies past the recording's end, at {limit:.6g} s in {path}"
                advice = "check that the times are in seconds, and the frame rate"
                raise RowError(f"{message}; {advice}", "past the end")

    def fit_frame_edges(self, count: int, row_end: float | None) -> np.ndarray:
        """Return the seconds at which each of `count` labelled frames starts, and the last ends.

        Parameters
        ----------
        count
            The number of frames that an annotation file labels, from the recording's first on.
        row_end
            The row's `end` in seconds. The labels may stop there, before the recording does.

        Raises
        ------
        HarflowError
            If the recording has another number of frames.
        """
        candidates = self._list_frame_edges()

        def count_excess(edges: np.ndarray) -> int:
            row_count = int(np.searchsorted(edges[:-1], (row_end or math.inf) - 1e-6))
            return min(abs(count - row_count), abs(count - len(edges) + 1))

        edges = min(candidates, key=count_excess)
        if count_excess(edges) <= MAX_FRAME_COUNT_ERROR:
            return np.round(edges[np.minimum(np.arange(count + 1), len(edges) - 1)], 6)
        path = self.recording.keypoints or self.recording.video
        raise RowError(
            f"it labels {count} frames, and {path} has {len(candidates[0]) - 1}; if it has another "
            "frame rate, add a `time` column to it, and if it stops early, give the row's `end`",
            "frame count",
        )

    def _list_frame_edges(self) -> list[np.ndarray]:
        """List the frame boundaries of the video, and of the keypoints with and without gaps."""
        candidates, tracks, video = [], self.recording.tracks, self.recording.video
        if video and video.is_file():
            from harflow.io.video.decoder import read_frame_edges

            candidates.append(read_frame_edges(video))
        # Trackers may omit the frames in which they detect nobody.
        rate = tracks.fps if tracks else self.recording.fps
        count = (self.end - self.origin) * (rate or math.nan)
        if rate and 0 < count <= MAX_ROWS and round(count) != len(tracks or ()):
            candidates.append(self.origin + np.arange(round(count) + 1) / rate)
        if tracks is not None and tracks.times is not None and tracks.end is not None:
            candidates.append(np.append(tracks.times, tracks.end))
        return candidates or [np.zeros(1)]
