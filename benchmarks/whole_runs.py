"""`make reproduce` beside release 0.1.0's, and `.ci/run`: each in a fresh clone.

    python benchmarks/whole_runs.py DIRECTORY [release] [reproduce] [ci]

The three take over an hour, so DIRECTORY keeps each clone and its time, and only the runs that are
named, or by default those that it lacks, are made. Have the data in HARFLOW_MIRROR and the weights
at hand, or the time includes their download.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from against_release import ROOT
from measure import format_ratio, get_cpu_seconds, print_row, run_process

RELEASE = "fc991fe"
SNAKEMAKE = "env", "PYTHONPATH=src", sys.executable, "-m", "snakemake", "--cores", "all"
RUNS = {
    "release": (RELEASE, SNAKEMAKE),
    "reproduce": ("HEAD", SNAKEMAKE),
    "ci": ("HEAD", [".ci/run"]),
}
CI_MINUTES = 15


def time_clone(clone, commit, command):
    """On the clock, and of the processor."""
    shutil.rmtree(clone, ignore_errors=True)
    run_process("git", "clone", ROOT, clone)
    run_process("git", "checkout", commit, cwd=clone)
    before = get_cpu_seconds()
    seconds, _ = run_process(*command, cwd=clone)
    return seconds / 60, (get_cpu_seconds() - before) / 60


def main(directory, requested):
    if (mirror := os.environ.get("HARFLOW_MIRROR")) and Path(mirror).is_dir():
        os.environ["HARFLOW_MIRROR"] = str(Path(mirror).resolve())
    files = {name: directory / f"{name}.json" for name in RUNS}
    for name in requested or [name for name in RUNS if not files[name].exists()]:
        files[name].write_text(json.dumps(time_clone(directory / name, *RUNS[name])))
    timings = {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}
    print_row("Minutes", "Against", "Now", "Ratio", "Target", header=True)
    if "release" in timings and "reproduce" in timings:
        titles = "`make reproduce`, against 0.1.0's", "The same, processor time"
        for title, old, new in zip(titles, timings["release"], timings["reproduce"], strict=True):
            print_row(title, f"{old:.1f}", f"{new:.1f}", *format_ratio(old / new, 1))
    if "ci" in timings:
        now = timings["ci"][0]
        print_row(
            "`.ci/run`, against its limit",
            CI_MINUTES,
            f"{now:.1f}",
            *format_ratio(CI_MINUTES / now, 1),
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:])
