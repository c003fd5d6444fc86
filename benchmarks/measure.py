"""Clocks, peak memory and the Markdown rows that the benchmarks print."""

import os
import resource
import subprocess
import sys
import tempfile
import time

DEFAULT_CACHE = os.environ.get("HARFLOW_CACHE", "")
os.environ["HARFLOW_CACHE"] = (CACHE := tempfile.TemporaryDirectory()).name
"""What a benchmark times in its own process starts with an empty cache too."""


def use_default_cache():
    os.environ["HARFLOW_CACHE"] = DEFAULT_CACHE


def print_row(*cells, header=False):
    print("\n" * header + "| " + " | ".join(map(str, cells)) + " |", flush=True)
    if header:
        print("|---" * len(cells) + "|")


def format_ratio(ratio, target):
    """Two cells: a ratio in which more is better, and its target if it has one."""
    if target is None:
        return f"{ratio:.2f}×", ""
    return f"{ratio:.2f}×", f"{target:g}×, {'met' if ratio >= target else 'missed'}"


def get_cpu_seconds():
    """Of all the processes that have been waited for."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def time_call(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def time_fastest(functions, repeats):
    """The least seconds that each function took, called alternately."""
    rounds = [[time_call(function)[0] for function in functions] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def run_process(*command, cwd=None, cache=None):
    """The seconds that a whole command takes, and the MB of its largest process.

    It starts with an empty cache, unless a directory is given.
    """
    with tempfile.TemporaryFile() as output, tempfile.TemporaryDirectory() as empty:
        options = {"cwd": cwd, "env": os.environ | {"HARFLOW_CACHE": str(cache or empty)}}
        start = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read().decode()[-3000:]}")
    return seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
