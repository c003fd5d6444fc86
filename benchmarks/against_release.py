"""Whole commands beside release 0.2.0: alternately, in one environment, with an empty cache.

    python benchmarks/against_release.py [demo] [kernel] [video]

The data is synthetic, and the median round counts. The release comes from this clone's history.
"""

import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from measure import format_ratio, print_row, run_process

from harflow.datasets.demo import generate_demo

ROOT, RELEASE = Path(__file__).parents[1], "ed3e8ce"
MIN_ROUNDS, MIN_SECONDS = 3, 60
"""A short command is repeated until it has run this long, since single times vary by a fifth."""
TARGET = 0.91
"""A command may take 10 % longer than in the release."""


def unpack_commit(commit, directory):
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    directory.mkdir(parents=True)
    subprocess.run(["tar", "-x"], input=archive, cwd=directory, check=True)
    run_process(sys.executable, "-m", "compileall", "-q", "src", cwd=directory)
    return directory


def time_module(checkout, *arguments, cwd):
    command = "env", f"PYTHONPATH={checkout}/src", sys.executable, "-m", *arguments
    return run_process(*command, cwd=cwd)[0]


def time_demo(checkout):
    run_process(
        "rm", "-rf", "data", "logs", ".snakemake", *checkout.glob("results/*.*"), cwd=checkout
    )
    options = "--cores", "all", "--config", "datasets=[demo,demo-long]"
    return time_module(checkout, "snakemake", *options, cwd=checkout)


def compare_speed(title, time_command, checkouts):
    rounds = []
    while len(rounds) < MIN_ROUNDS or sum(map(sum, rounds)) < MIN_SECONDS:
        rounds.append([time_command(checkout) for checkout in checkouts])
    before, now = map(median, zip(*rounds, strict=True))
    print_row(title, f"{before:.2f} s", f"{now:.2f} s", *format_ratio(before / now, TARGET))


def compare_commands(model, checkouts, data_directory):
    is_video = model == "video"
    generate_demo(data_directory, 3, 1 if is_video else 10, video=is_video)
    clips = sorted(data_directory.glob("synthetic*.mp4" if is_video else "synthetic*.csv"))

    def time_harflow(checkout, *arguments):
        with TemporaryDirectory() as directory:
            return time_module(checkout, "harflow", *arguments, cwd=directory)

    def time_evaluate(checkout):
        return time_harflow(checkout, "evaluate", data_directory, "--model", model)

    def time_predict(checkout):
        return time_harflow(checkout, "predict", checkout / "model.harflow", clips[0])

    for checkout in checkouts:
        model_path = checkout / "model.harflow"
        time_harflow(checkout, "train", data_directory, "--model", model, "--out", model_path)
    compare_speed(f"`evaluate --model {model}`, {len(clips)} clips", time_evaluate, checkouts)
    compare_speed(f"`predict` on one clip, `{model}`", time_predict, checkouts)


def main(workspace, cases):
    checkouts = [unpack_commit(commit, workspace / commit) for commit in (RELEASE, "HEAD")]
    print_row("Command", "0.2.0", "Now", "Ratio", "Target", header=True)
    for case in cases:
        if case == "demo":
            compare_speed("`make demo`", time_demo, checkouts)
        else:
            compare_commands(case, checkouts, workspace / case)


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        main(Path(directory), sys.argv[1:] or ["demo", "kernel", "video"])
