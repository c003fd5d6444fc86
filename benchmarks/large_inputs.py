"""The largest inputs that harflow promises to handle, as whole processes. All are synthetic.

python benchmarks/large_inputs.py [CASE...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import print_row, run_process

HERE = Path(__file__).parent
MANY_SKELETONS = """
import numpy as np, harflow
from harflow.datasets.utkinect import LAYOUT
random = np.random.default_rng(0)
walks = random.normal(0, 0.01, (5000, 40, 20, 3)).cumsum(1) + random.random((20, 3))
clips = [harflow.Clip(str(i), str(i % 20), str(i // 250), harflow.Skeleton(walk, LAYOUT))
         for i, walk in enumerate(walks)]
harflow.make_model("kernel").fit(clips)
"""
WRITE_HOUR = """
import cv2, numpy as np
writer = cv2.VideoWriter("hour.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 25, (640, 480))
for time in range(90_000):
    frame = np.full((480, 640, 3), 180, np.uint8)
    writer.write(cv2.circle(frame, (320, round(240 + 99 * np.sin(time / 9))), 40, (0, 0, 99), -1))
writer.release()
"""
READ_HOUR = """
import harflow
harflow.make_model("clique-tuned").describe(harflow.read_clip("hour.mp4"))
"""
WRITE_FOLDS = """
import cv2, numpy as np, pathlib
random, rows = np.random.default_rng(0), ["path,label,subject"]
for number in range(750):
    writer = cv2.VideoWriter(f"{number}.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 25, (64, 48))
    for frame in random.integers(0, 255, (8, 6, 8, 3), np.uint8):
        writer.write(cv2.resize(frame, (64, 48)))
    writer.release()
    rows.append(f"{number}.mp4,{number % 2},{number}")
pathlib.Path("clips.csv").write_text("\\n".join(rows))
"""


def run_python(code, directory):
    return run_process(sys.executable, "-c", code, cwd=directory)


def time_startup(directory):
    yield "`harflow --help`", min(run_process("harflow", "--help") for _ in range(3))


def time_skeletons(directory):
    yield "`kernel` trains on 5,000 clips of 20 joints", run_python(MANY_SKELETONS, directory)


def time_hour(directory):
    run_python(WRITE_HOUR, directory)
    yield "One hour of 640×480 video to features", run_python(READ_HOUR, directory)


def time_cad120(directory):
    run_process("harflow", "init", directory)
    run_process(sys.executable, HERE / "cad120_tree.py", directory / "data/raw/cad120")
    (directory / "params.yaml").write_text("datasets: {cad120: {models: [clique]}}")
    command = "snakemake", "--cores", "all", "--until", "segment"
    run_process("snakemake", "--cores", "all", "plan", cwd=directory)
    yield (
        "A tree of CAD-120's shape, from 640×480 PNGs to segments",
        run_process(*command, cwd=directory),
    )


def time_folds(directory):
    run_process("harflow", "init", directory)
    run_python(WRITE_FOLDS, directory)
    params = "datasets: {mine: {path: clips.csv, models: [clique], protocols: [loso]}}"
    (directory / "params.yaml").write_text(params)
    run_process("snakemake", "--cores", "all", "plan", cwd=directory)
    yield "`snakemake -n` with 750 network folds", run_process("snakemake", "-n", cwd=directory)


if __name__ == "__main__":
    print_row("Task", "Time", "Peak memory", header=True)
    for case in (time_startup, time_skeletons, time_hour, time_cad120, time_folds):
        if case.__name__.removeprefix("time_") in sys.argv[1:] or not sys.argv[1:]:
            with TemporaryDirectory() as directory:
                for title, (seconds, megabytes) in case(Path(directory)):
                    print_row(
                        title,
                        f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s",
                        f"{megabytes:.0f} MB",
                    )
