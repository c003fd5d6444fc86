"""Time and memory of `harflow train` and `predict` on hours of synthetic keypoints.

    python benchmarks/timeline_scale.py [DIRECTORY]

The recordings are CSV files of 15 joints in 3D at 30 fps, 0.5 GB for ten hours, kept in DIRECTORY
if one is given. Each command is a whole process, reading included, on at most two cores.
"""

import os
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.csv
from measure import print_row, run_process

from harflow.datasets import demo_long
from harflow.datasets import synthetic as people

FPS, HOURS, SESSION_SECONDS = 30, 10, 300


def write_recording(path, session, hours, random):
    """A session over and over, with new noise; and its annotations beside it."""
    frames = FPS * SESSION_SECONDS
    doubled = np.repeat(session.tracks.positions, FPS // demo_long.FPS, axis=0)
    positions = doubled[:frames].reshape(frames, -1)
    names = ["time", *(f"{joint}_{axis}" for joint in people.JOINTS for axis in "xyz")]
    schema = pyarrow.schema([(name, pyarrow.float64()) for name in names])
    events = ["start,end,label"]
    with pyarrow.csv.CSVWriter(path, schema) as writer:
        for start in range(0, 3600 * hours, SESSION_SECONDS):
            table = np.c_[start + np.arange(frames) / FPS, random.normal(positions, 0.005)]
            writer.write(pyarrow.table(list(table.round(4).T), schema=schema))
            events += [
                f"{start + event.start},{start + min(event.end, SESSION_SECONDS)},{event.label}"
                for event in session.intervals
                if event.start < SESSION_SECONDS
            ]
    path.with_suffix(".events.csv").write_text("\n".join(events))


def generate_recordings(directory):
    random = np.random.default_rng(0)
    *sessions, new = demo_long.make_recordings(HOURS + 1, 1, SESSION_SECONDS)
    rows = ["path,subject,annotations"]
    for index, session in enumerate(sessions):
        write_recording(directory / f"{index}.csv", session, 1, random)
        rows.append(f"{index}.csv,{index},{index}.events.csv")
    write_recording(directory / "hour.csv", new, 1, random)
    write_recording(directory / "long.csv", new, HOURS, random)
    (directory / "clips.csv").write_text("\n".join(rows))


def time_command(title, directory, *arguments):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds, megabytes = run_process(sys.executable, "-m", "harflow", *arguments, cwd=directory)
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print_row(title, f"{seconds:.1f} s", f"{cpu_seconds:.1f} s", f"{megabytes:.0f} MB")


def main(directory):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    directory.mkdir(parents=True, exist_ok=True)
    if not (directory / "clips.csv").exists():
        generate_recordings(directory)
    print_row("Job", "Time", "CPU time", "Memory", header=True)
    time_command("Train on ten hours", directory, "train", "clips.csv", "--out", "model.harflow")
    time_command("Label one hour", directory, "predict", "model.harflow", "hour.csv")
    time_command("Label ten hours in one file", directory, "predict", "model.harflow", "long.csv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
