"""Harder footage, made from the Florence3D clips in DATA/florence-mp4.

DATA/florence-mediapipe holds MediaPipe's landmarks for the same clips, and says where the actor is.
"""

from dataclasses import replace

import av
import cv2
import numpy as np
import pandas as pd

import harflow
from harflow.io.video.reader import iter_timed_frames

FPS, WIDTH, HEIGHT = 20, 320, 240
CLEAN, COMPRESSED = 10, 23
"""x264's rate factors. The first loses next to nothing, so that a change is measured alone."""
TEST_ACTORS = ("actor08", "actor09", "actor10")


class Florence:
    def __init__(self, data_directory):
        self.data_directory = data_directory
        self.clips = harflow.load_dataset(data_directory / "florence-mp4/clips.csv").clips
        self.training = [clip for clip in self.clips if clip.subject not in TEST_ACTORS]
        self.test = [clip for clip in self.clips if clip.subject in TEST_ACTORS]

    def read_reference(self, clip):
        """MediaPipe's (frames, 33, 2), in the clip's pixels."""
        table = pd.read_csv(
            self.data_directory / "florence-mediapipe" / f"{clip.video.path.stem}.csv"
        )
        axes = [table.filter(regex=f"_{axis}$") for axis in "xy"]
        return np.stack(axes, axis=2) * (WIDTH, HEIGHT)

    def select_columns(self, clip, width):
        """So many of the image's columns, about the actor."""
        left = int(
            np.clip(np.nanmean(self.read_reference(clip)[..., 0]) - width / 2, 0, WIDTH - width)
        )
        return slice(left, left + width)

    def iter_compressed(self, clip, random):
        """Unchanged, for `iter_changed_clips` to compress a second time."""
        yield from read_all_frames(clip)

    def iter_panning(self, clip, random):
        """The camera pans 70 px, zooms 15 % and rolls 4°, each in either direction."""
        frames, (pan, zoom, roll) = read_all_frames(clip), random.choice([-1, 1], 3)
        for frame, progress in zip(frames, np.linspace(-0.5, 0.5, len(frames)), strict=True):
            scale = 1 + 0.15 * (0.5 + zoom * progress)
            matrix = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), 4 * roll * progress, scale)
            matrix[0, 2] += 70 * pan * progress
            yield cv2.warpAffine(frame, matrix, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REPLICATE)

    def iter_bystander(self, clip, random):
        """Another actor, at 60 % of their size, does another action at the image's side."""
        others = [c for c in self.test if c.subject != clip.subject and c.label != clip.label]
        other = others[random.integers(len(others))]
        pasted = read_all_frames(other)[:, :, self.select_columns(other, 130)]
        side = slice(-78, None) if self.select_columns(clip, 2).start < WIDTH / 2 else slice(78)
        for index, frame in enumerate(read_all_frames(clip)):
            overlay = pasted[reflect_index(index, len(pasted))]
            frame[70:214, side] = cv2.resize(overlay, (78, 144), interpolation=cv2.INTER_AREA)
            yield frame

    def iter_portrait(self, clip, random):
        """A 9:16 crop about the actor."""
        yield from read_all_frames(clip)[:, :, self.select_columns(clip, 136)]

    def iter_idle(self, clip, random):
        """The actor waits for 1 to 3 s before the action, and after it."""
        frames = read_all_frames(clip)
        before, after = random.integers(FPS, 3 * FPS, 2)
        yield from iter_idle_frames(frames[:2], before, random)
        yield from frames
        yield from iter_idle_frames(frames[-2:], after, random)

    def iter_changed_clips(self, change, directory):
        """The test clips after one of the changes. Files that are in the directory are kept."""
        directory.mkdir(parents=True, exist_ok=True)
        for index, clip in enumerate(self.test):
            path = directory / f"{change}_{clip.video.path.name}"
            if not path.exists():
                frames = getattr(self, f"iter_{change}")(clip, np.random.default_rng(index))
                write_video(path, frames, crf=COMPRESSED if change == "compressed" else CLEAN)
            yield replace(clip, video=harflow.Video(path), recording=None)

    def splice_clips(self, actor, random):
        """An actor's clips in random order with waits between: the frames, and the events."""
        clips = [clip for clip in self.clips if clip.subject == actor]
        frames, events = [], []
        for clip in (clips[index] for index in random.permutation(len(clips))):
            action = read_all_frames(clip)
            frames += iter_idle_frames(action[:2], random.integers(FPS // 4, FPS), random)
            events.append((len(frames) / FPS, (len(frames) + len(action)) / FPS, clip.label))
            frames += [
                *action,
                *iter_idle_frames(action[-2:], random.integers(FPS // 4, FPS), random),
            ]
        return frames, pd.DataFrame(events, columns=["start", "end", "label"])

    def write_spliced(self, directory):
        """A spliced recording of each actor with its annotations; returns their table."""
        rows = []
        for index, actor in enumerate(sorted({clip.subject for clip in self.clips})):
            frames, events = self.splice_clips(actor, np.random.default_rng(index))
            write_video(directory / f"{actor}.mp4", frames)
            events.to_csv(directory / f"{actor}.events.csv", index=False)
            rows.append(f"{actor}.mp4,{actor},{actor}.events.csv")
        (directory / "clips.csv").write_text("\n".join(["path,subject,annotations", *rows]))
        return directory / "clips.csv"


def read_all_frames(clip):
    return np.stack([frame for _, frame in iter_timed_frames(clip.video)])


def reflect_index(index, count):
    return count - 1 - abs(index % (2 * count - 2) - count + 1)


def iter_idle_frames(frame_pair, count, random):
    """A slow fade to and fro between two frames, with a sensor's noise."""
    noise = random.integers(0, 5, (7, *frame_pair[0].shape), np.uint8)
    for index in range(count):
        weight = reflect_index(index, FPS // 2) / (FPS // 2 - 1)
        yield cv2.add(
            cv2.addWeighted(frame_pair[0], weight, frame_pair[1], 1 - weight, -2), noise[index % 7]
        )


def write_video(path, frames, fps=FPS, crf=CLEAN):
    options = {"preset": "veryfast", "crf": str(crf), "bf": "0", "threads": "1"}
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", fps, options=options)
        for index, frame in enumerate(frames):
            if not index:
                stream.codec_context.height, stream.codec_context.width, _ = frame.shape
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())
