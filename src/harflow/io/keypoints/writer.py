"""Write tracks as harflow's keypoint CSV, with a row for each frame and individual."""

import csv
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np

from harflow.core import Tracks


def write_keypoints(path: Path, chunks: Iterable[Tracks], decimals: int) -> None:
    """Write a keypoint CSV, with empty cells for missing values.

    Parameters
    ----------
    path
        The output file.
    chunks
        Consecutive parts of one recording, at least one. All have times and the same layout.
    decimals
        The number of decimal places of coordinates and confidences.
    """
    chunks = iter(chunks)
    first = next(chunks)
    quantities = [*"xyz"[: first.positions.shape[3]]]
    quantities += [] if first.confidence is None else ["visibility"]
    titles = [f"{joint}_{quantity}" for joint in first.layout.joints for quantity in quantities]
    row_format = ",".join([f"%.{decimals}f"] * len(titles))
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(["frame", "time", "individual", *titles])
        frame = 0
        for tracks in chain([first], chunks):
            assert tracks.times is not None
            values = tracks.positions
            if tracks.confidence is not None:
                values = np.concatenate([values, tracks.confidence[..., None]], axis=3)
            for time, poses in zip(tracks.times, values, strict=True):
                for name, pose in zip(tracks.individuals, poses, strict=True):
                    cells = (row_format % tuple(pose.ravel().tolist())).replace("nan", "")
                    file.write(f"{frame},{time:.6f},{name},{cells}\n")
                frame += 1
