"""`harflow train` on Northwestern-UCLA as keypoint CSVs, beside release 0.1.0.

    python benchmarks/kernel_train.py

Each runs as a whole process with an empty cache, alternately, and the median counts. Camera 3's 95
copies of camera 2's clips are written too, which gives the published 1,484 files.
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from against_release import ROOT, unpack_commit
from measure import format_ratio, get_cpu_seconds, print_row, run_process

import harflow

RELEASE = "fc991fe"
COPIED = ("a02", "a03")
ROUNDS = 3
TARGETS = {"Time, s": 2.5, "Processor time, s": None, "Peak memory, MB": None, "Model file, MB": 5}


def write_clips(directory):
    lines = ["path,label,subject"]
    for clip in harflow.load_dataset("nw-ucla"):
        action, person, take, view = clip.id.split("_")
        positions = clip.skeleton.positions.reshape(len(clip.tracks), -1)
        header = ",".join(f"{j}_{axis}" for j in clip.tracks.layout.joints for axis in "xyz")
        for camera in (view, "v03") if action in COPIED and view == "v02" else (view,):
            name = f"{action}_{person}_{take}_{camera}.csv"
            np.savetxt(
                directory / name, np.nan_to_num(positions), "%.6g", ",", "\n", header, "", ""
            )
            lines.append(f"{name},{clip.label},{person}")
    (directory / "clips.csv").write_text("\n".join(lines))
    return len(lines) - 1


def time_training(checkout, directory):
    """Seconds on the clock and of the processor, peak memory, and the file's size in MB."""
    os.environ["PYTHONPATH"] = str(Path(checkout).resolve() / "src")
    before = get_cpu_seconds()
    seconds, memory = run_process(
        sys.executable, "-m", "harflow", "train", "clips.csv", cwd=directory
    )
    used = get_cpu_seconds() - before
    size = (directory / "model.harflow").stat().st_size / 1e6
    (directory / "model.harflow").unlink()
    return seconds, used, memory, size


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        clips = write_clips(Path(name))
        versions = unpack_commit(RELEASE, Path(name, "release")), ROOT
        rounds = [
            [time_training(version, Path(name)) for version in versions] for _ in range(ROUNDS)
        ]
    print_row(f"`harflow train`, {clips} clips", "0.1.0", "Now", "Ratio", "Target", header=True)
    for (title, target), old, new in zip(TARGETS.items(), *np.median(rounds, axis=0), strict=True):
        print_row(title, f"{old:.1f}", f"{new:.1f}", *format_ratio(old / new, target))
