"""Decode a video file with PyAV, with true timestamps. Corruption and truncation are errors."""

import heapq
import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, dropwhile
from pathlib import Path

import av
import cv2
import numpy as np
from av import Packet, VideoFrame, VideoStream
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

from harflow.core import HarflowError
from harflow.io.video.truncation import has_partial_element, has_partial_packet
from harflow.utils.devices import get_worker_count

REJECTED_FORMATS = ("tty", "concat", "hls", "dash")
"""FFmpeg also opens text, which it renders, and playlists, which refer to other files."""
COVER_ART = Disposition.attached_pic
BLOCK_OVERHEAD = 64
"""The maximum bytes of Matroska framing around a packet."""
TRANSPORT_BUFFER = 8192
"""The bytes of audio and tables that the MPEG-TS demuxer may have read and not yet returned."""
MAX_SINGLE_THREAD_PIXELS = 640 * 480
"""Up to this frame size, decoding threads cost more time than they save."""
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
"""Applied to encoded values and not to linear light, which is close and takes a tenth the time."""
REFERENCE_WHITE = 203
"""The luminance of diffuse white in HDR video, in cd/m²."""


@dataclass(frozen=True)
class DecoderConfig:
    """Tolerances for irregular timestamps."""

    reorder_window: int = 8
    """The frames by which a timestamp may be out of order. AVI stores no timestamps, and those
    that FFmpeg infers are in decoding order."""
    restart_seconds: float = 1.0
    """A larger backward jump of the timestamps marks the start of an appended recording."""
    max_missing_frames: int = 3
    """A file that ends more frames than this before the end in its header is truncated."""


CONFIG = DecoderConfig()


class _DecodeError(Exception):
    """The file is damaged or truncated. `Decoder` adds the path and the time to the message."""


@contextmanager
def _open_stream(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Open the first video stream of `path`, and convert FFmpeg's errors to `HarflowError`."""
    if not path.is_file():
        raise HarflowError(f"{path}: no such file")
    if not path.stat().st_size:
        raise HarflowError(f"{path}: the file is empty")
    unreadable = f"{path}: not a readable video"
    try:
        with av.open(str(path.resolve()), "r", options={"protocol_whitelist": "file"}) as container:
            if container.format.name in REJECTED_FORMATS:
                raise HarflowError(f"{unreadable}, but text or a playlist")
            streams = [s for s in container.streams.video if not s.disposition & COVER_ART]
            if not streams:
                audio = ", only audio" if container.streams.audio else ""
                raise HarflowError(f"{path}: the file has no video stream{audio}")
            if streams[0].codec_context is None:
                raise HarflowError(f"{unreadable}; its codec is unknown")
            yield container, streams[0]
    except OSError as error:
        raise HarflowError(f"{unreadable} ({error.strerror})") from None
    except av.FFmpegError:
        raise HarflowError(f"{unreadable}; if it is one, it is truncated or damaged") from None


def _get_delay(container: InputContainer, stream: VideoStream, pts: int | None) -> float:
    """Return the seconds by which the sound starts before `pts`; 0 if that is under a frame."""
    if pts is None or container.start_time is None or not container.streams.audio:
        return 0.0
    if container.format.name == "avi":  # Its inferred timestamps include the decoder's latency.
        return 0.0
    delay = float(pts * (stream.time_base or 0)) - container.start_time / av.time_base
    return round(delay, 6) if delay * float(stream.guessed_rate or 25) >= 1 else 0.0


def read_frame_edges(path: Path) -> np.ndarray:
    """Return the start of each frame of the video at `path` in seconds, and the last one's end."""
    with open_decoder(path) as decoder, _open_stream(path) as (container, stream):
        packets = (packet for packet in container.demux(stream) if packet.size)
        times = [time for time, _ in decoder.add_times(p for p in packets if not p.is_discard)]
    return np.array([*times, max(times, default=0) + 1 / decoder.fps])


def read_file_duration(path: Path) -> float:
    """Return the duration of the video at `path` in seconds, from its header or its packets."""
    with _open_stream(path) as (container, stream):
        if container.duration_estimation_method == "stream":  # The other methods are estimates.
            if stream.duration and stream.time_base:
                delay = _get_delay(container, stream, stream.start_time)
                return delay + float(stream.duration * stream.time_base)
            if container.duration:
                return container.duration / av.time_base
    return _scan_packets(path.resolve(), path.stat().st_ctime_ns)[0]


@lru_cache
def _scan_packets(path: Path, ctime_ns: int) -> tuple[float, frozenset[int | None]]:
    """Return the seconds that the packets cover, and the keyframes' timestamps.

    `ctime_ns` is only a cache key. Timestamps that restart are useless for seeking, and omitted.
    """
    duration, keyframes = 0.0, set()
    with open_decoder(path) as decoder, _open_stream(path) as (container, stream):
        for time, packet in decoder.add_times(p for p in container.demux(stream) if p.size):
            duration = time + 1 / decoder.fps
            if packet.is_keyframe:
                keyframes.add(packet.pts)
    return duration, frozenset(() if decoder.has_restarted else keyframes)


@contextmanager
def open_decoder(path: Path) -> Iterator[Decoder]:
    """Yield a decoder of the video file at `path`, or raise `HarflowError` if it is unreadable."""
    with _open_stream(path) as (container, stream):
        yield Decoder(path, container, stream)


class Decoder:
    """One pass over a video file. All times are in seconds on a player's clock.

    That clock starts with the sound or the picture, whichever is first.
    """

    def __init__(self, path: Path, container: InputContainer, stream: VideoStream) -> None:
        self.path = path
        self.flags = container.format.flags
        self.fps = float(stream.guessed_rate or stream.average_rate or 25)
        self.time_base = float(stream.time_base or 1 / self.fps)
        self.header_frame_count = stream.frames
        """0 if the header has none."""
        self.end_time = 0.0
        """The time at which the last decoded frame ends."""
        self.has_restarted = False
        frames = _decode_packets(stream, _iter_packets(container, stream))
        try:
            first = next(frames)
        except StopIteration:
            raise HarflowError(f"{path}: the video has no readable frame") from None
        except _DecodeError as error:
            raise HarflowError(f"{path}: the file is {error} at its start") from None
        self.all_frames = chain([first], frames)
        self.start_time = _get_delay(container, stream, first.pts)
        """The time of the first frame."""
        self.first_pts = first.pts or 0
        self.display = DisplayTransform(first, float(stream.sample_aspect_ratio or 1))

    def iter_frames(self, start: float, end: float) -> Iterator[tuple[float, VideoFrame]]:
        """Yield (time, frame) for `start` <= time < `end`, decoding from a preceding keyframe.

        Raises
        ------
        HarflowError
            If the file is damaged or truncated between that keyframe and `end`.
        """
        with self._seek_keyframe(start) as position:
            frames = _decode_packets(*position) if position else self.all_frames
            try:
                for time, frame in self.add_times(frames):
                    self.end_time = time + (frame.duration * self.time_base or 1 / self.fps)
                    if time >= end:
                        return
                    if time >= start:
                        yield time, frame
            except _DecodeError as error:
                if self.end_time < end:
                    message = f"the file is {error} at about {self.end_time:.2f} s"
                    raise HarflowError(f"{self.path}: {message}") from None

    def count_packets(self, start: float, end: float) -> int:
        """Count the packets with `start` <= time < `end`, without decoding them."""
        count = 0
        with self._seek_keyframe(start) as position, ExitStack() as stack, suppress(_DecodeError):
            if position:
                _, packets = position
            else:
                packets = _iter_packets(*stack.enter_context(_open_stream(self.path)))
            for time, _ in self.add_times(p for p in packets if not p.is_discard):
                if time >= end:
                    break
                count += time >= start
        return count

    def _has_valid_pts(self, keyframe: Packet) -> bool:
        """Validate `keyframe.pts`. MPEG streams have no index, so it may be wrong after a seek."""
        if self.flags & Flags.ts_discont.value:
            _, timestamps = _scan_packets(self.path.resolve(), self.path.stat().st_ctime_ns)
            return keyframe.pts in timestamps
        return not self.flags & Flags.no_timestamps.value

    @contextmanager
    def _seek_keyframe(self, time: float) -> Iterator[tuple[VideoStream, Iterator[Packet]] | None]:
        """Yield a stream and its packets from a keyframe before `time`; None for the file's start.

        A seek may overshoot, so it is verified, and retried with exponential backoff.
        """
        seconds = time - self.start_time - CONFIG.reorder_window / self.fps
        max_pts = self.first_pts + seconds / self.time_base
        target, backoff = max_pts, 1 / self.time_base
        while target > self.first_pts:
            with _open_stream(self.path) as (container, stream):
                packets = dropwhile(lambda p: not p.is_keyframe, _iter_packets(container, stream))
                key = None
                with suppress(av.FFmpegError, _DecodeError, OverflowError):
                    container.seek(int(target), stream=stream)
                    key = next(packets, None)
                if key and key.pts is not None and key.pts <= max_pts and self._has_valid_pts(key):
                    yield stream, chain([key], packets)
                    return
            target, backoff = max_pts - backoff, 4 * backoff
        yield None

    def add_times[T: (Packet, VideoFrame)](self, items: Iterable[T]) -> Iterator[tuple[float, T]]:
        """Yield (time, item) in the order of `items`, with their times sorted to increase strictly.

        If `items` raises `_DecodeError`, the buffered items are yielded before it propagates.
        """
        pending: deque[T] = deque()
        times: list[float] = []
        max_time, offset, last_time = self.start_time - 1 / self.fps, 0.0, -math.inf

        def release_oldest() -> tuple[float, T]:
            nonlocal last_time
            # Timestamps may repeat.
            last_time = max(heapq.heappop(times), last_time + 0.01 / self.fps)
            return last_time, pending.popleft()

        corruption = None
        try:
            for item in items:
                time = max_time + 1 / self.fps
                if item.pts is not None:
                    timestamp = (item.pts - self.first_pts) * self.time_base + self.start_time
                    if timestamp + offset < last_time - CONFIG.restart_seconds:
                        offset, self.has_restarted = time - timestamp, True
                    time = timestamp + offset
                max_time = max(max_time, time)
                heapq.heappush(times, time)
                pending.append(item)
                if len(pending) > CONFIG.reorder_window:
                    yield release_oldest()
        except _DecodeError as error:
            corruption = error
        while pending:
            yield release_oldest()
        if corruption:
            raise corruption


def _decode_packets(stream: VideoStream, packets: Iterable[Packet]) -> Iterator[VideoFrame]:
    """Yield frames in display order. A file cut from a stream may begin with undecodable data."""
    context = stream.codec_context
    is_large = context.width * context.height > MAX_SINGLE_THREAD_PIXELS
    context.thread_type, context.thread_count = "AUTO", get_worker_count() if is_large else 1
    has_started = False
    for index, packet in enumerate(chain(packets, [None])):
        if packet is not None and index == 0:
            has_started = packet.is_keyframe
        try:
            for frame in context.decode(packet):
                if frame.is_corrupt:
                    raise _DecodeError("damaged")
                has_started = True
                yield frame
        except av.FFmpegError, _DecodeError:
            if has_started:
                raise _DecodeError("damaged") from None


def _iter_packets(container: InputContainer, stream: VideoStream) -> Iterator[Packet]:
    """Yield the packets of `stream`, and detect the lost data that demuxers skip silently."""
    last, end_time, byte_count = None, 0.0, 0
    try:
        for packet in container.demux():
            if not packet.size:
                continue
            if packet.pts is None:
                packet.pts = packet.dts
            if packet.pts is not None:
                end_pts = packet.pts + (packet.duration or 0)
                end_time = max(end_time, float(end_pts * packet.time_base))
            if packet.stream_index == stream.index:
                if last and _has_packet_loss(stream, last, packet, byte_count):
                    raise _DecodeError("damaged")
                # In MPEG-TS, the flag also marks the boundary of two concatenated recordings.
                if packet.is_corrupt and container.format.name != "mpegts":
                    raise _DecodeError("truncated or damaged")
                last, byte_count = packet, 0
                yield packet
            byte_count += packet.size + BLOCK_OVERHEAD
    except av.FFmpegError:
        raise _DecodeError("truncated or damaged") from None
    if last and _is_truncated(container, stream, last, end_time):
        raise _DecodeError("truncated or damaged")


def _has_packet_loss(stream: VideoStream, last: Packet, packet: Packet, byte_count: int) -> bool:
    """Return whether packets are missing between `last` and `packet`.

    A gap in time alone may be a variable frame rate, so the file positions must also be further
    apart than `byte_count`, the size of the packets of all streams since the start of `last`.
    """
    name = stream.container.format.name
    if packet.dts is None or last.dts is None:
        return False
    if name == "avi":  # Its timestamps are counters and show no gap, but its index has positions.
        entries = stream.index_entries
        index = entries.search_timestamp(packet.dts + 1, backward=False, any_frame=True)
        return index > 0 and entries[index - 1].pos < entries[index].pos < (packet.pos or 0)
    if packet.dts - last.dts <= 1.5 * (last.duration or 0):
        return False
    skipped_bytes = (packet.pos or 0) - (last.pos or math.inf) - byte_count
    if name == "mpegts":
        return skipped_bytes > byte_count + TRANSPORT_BUFFER
    return "matroska" in name and skipped_bytes > BLOCK_OVERHEAD


def _is_truncated(container: InputContainer, stream: VideoStream, last: Packet, end: float) -> bool:
    """Return whether the header lists data after the packet `last`, or after `end` seconds."""
    name, entries = container.format.name, stream.index_entries
    if "mp4" in name:
        return len(entries) > 0 and entries[len(entries) - 1].pos > (last.pos or 0)
    if name == "mpegts":
        return has_partial_packet(Path(container.name))
    if name == "avi":
        return stream.frames - (last.dts or 0) > CONFIG.max_missing_frames
    if container.duration and container.duration_estimation_method == "stream":
        tolerance = CONFIG.max_missing_frames / float(stream.guessed_rate or 25)
        return container.duration / av.time_base - end > tolerance
    return "matroska" in name and has_partial_element(Path(container.name))


class DisplayTransform:
    """Converts decoded frames to upright SDR RGB with square pixels, as a player displays them.

    Parameters
    ----------
    first
        The video's first frame. Later frames of another size are scaled to its size.
    pixel_aspect
        The width of a stored pixel divided by its height.
    """

    def __init__(self, first: VideoFrame, pixel_aspect: float) -> None:
        self.stored_size = max(round(first.width * pixel_aspect), 1), first.height
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5] if matrix else (1, 0, 0, 0, 1)
        # The matrix maps (x, y) to (a x + c y, b x + d y).
        self.transposed = abs(b) > abs(a)
        self.flip_x, self.flip_y = (c < 0, b < 0) if self.transposed else (a < 0, d < 0)
        self.width, self.height = self.stored_size[::-1] if self.transposed else self.stored_size
        self.tone_map = _build_tone_map() if first.color_trc == ColorTrc.SMPTE2084 else None
        self.wide_gamut = first.color_primaries == ColorPrimaries.BT2020
        self.reformatter = VideoReformatter()

    def to_rgb(self, frame: VideoFrame, max_side: int | None = None) -> np.ndarray:
        """Return `frame` as uint8 (height, width, 3), subsampled to fit in `max_side` pixels."""
        width, height = self.stored_size
        interpolation = "BICUBIC"  # Stored models were trained on this filter's output.
        if max_side and (scale := max_side / max(width, height)) < 1:
            width, height = (2 * math.ceil(side * scale / 2) for side in (width, height))
            interpolation = "POINT"
        image: np.ndarray = self.reformatter.reformat(
            frame, width, height, "rgb24", interpolation=interpolation, threads=1
        ).to_ndarray()
        if self.tone_map is not None:
            image = cv2.LUT(image, self.tone_map)
        if self.wide_gamut:
            image = cv2.transform(image, BT2020_TO_BT709)
        if self.transposed:
            image = cv2.transpose(image)
        if self.flip_x:
            image = cv2.flip(image, 1)
        if self.flip_y:
            image = cv2.flip(image, 0)
        return np.ascontiguousarray(image)


def _build_tone_map() -> np.ndarray:
    """Return a uint8 (256,) lookup table from HDR10's PQ curve (SMPTE ST 2084) to SDR.

    HLG, the other HDR curve of phones, is backward compatible with SDR and needs none.
    """
    power = np.linspace(0, 1, 256) ** (32 / 2523)
    ratio = np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)
    luminance = 10_000 * ratio ** (8192 / 1305) / REFERENCE_WHITE
    # tanh preserves shadows and mid-tones, and compresses highlights.
    return np.round(255 * np.tanh(luminance) ** (1 / 2.4)).astype(np.uint8)
