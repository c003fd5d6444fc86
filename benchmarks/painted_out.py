"""`backbone` on the Florence3D videos with the tracker's dots painted out."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

import harflow
from harflow.io.video.reader import read_frames


def remove_dots(frame):
    """The dots are the only patches of pure, bright colour. Their compression halo goes too."""
    _, saturation, value = cv2.split(cv2.cvtColor(frame, cv2.COLOR_RGB2HSV))
    pure = ((saturation > 190) & (value > 150)).astype(np.uint8)
    dots = cv2.morphologyEx(pure, cv2.MORPH_OPEN, np.ones((4, 4), np.uint8))
    halo = cv2.dilate(dots, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9)))
    return cv2.inpaint(frame, halo, 3, cv2.INPAINT_TELEA), cv2.connectedComponents(dots)[0] - 1


def inpaint_clip(clip, directory):
    directory.mkdir()
    counts = []
    for index, frame in enumerate(read_frames(clip.video, 1000, lambda frame: frame)[0]):
        clean, count = remove_dots(frame)
        cv2.imwrite(directory / f"{index}.jpg", clean[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 98])
        counts.append(count)
    return replace(clip, video=harflow.Video(directory)), np.median(counts)


if __name__ == "__main__":
    with TemporaryDirectory() as root:
        original = harflow.load_dataset("florence3d", ["video"])
        clips, dots = zip(*(inpaint_clip(c, Path(root, c.id)) for c in original), strict=True)
        print(f"Dots in a clip's median frame, of 15: {np.percentile(dots, [0, 5, 50, 100])}")
        result = harflow.evaluate(harflow.make_model("backbone"), replace(original, clips=clips))
        print(f"backbone, loso: {result.metrics['correct']} of {len(clips)}")
