"""Fuzz tests: reading a mutated file succeeds or raises a HarflowError.

For a longer run, set HARFLOW_FUZZ to the number of mutations of each file.
"""

import os
import random
import re
from contextlib import suppress

import formats
import numpy as np
import pytest

import harflow
from harflow.checks.file import describe_file, is_single_file

MUTATION_COUNT = int(os.environ.get("HARFLOW_FUZZ", "15"))
FUZZ_TOKENS = (
    b'|"|\n|,|;|\t|-1|0|1e999|1e300|nan|inf|\x00|\xff|\xc3\xa9|[]|{}|null|true|<|9:99|x|..|/'.split(
        b"|"
    )
)
PEOPLE = {"0": formats.make_person(4), "1": formats.make_person(4, x=400)}
EVENTS = [(0.1, 0.2, "wave"), (0.15, 0.3, "bow"), (0.3, 0.3, "click")]
pytestmark = pytest.mark.filterwarnings("error")


def mutate_bytes(content, seed):
    rng = random.Random(seed)
    parts = re.split(rb"([\w.]+)" if seed % 3 else rb"(\n)", content)
    for _ in range(rng.randint(1, 3)):
        index = int(len(parts) * rng.random() ** rng.choice((1, 3)))
        operation = rng.randrange(8)
        if operation == 0:
            parts = parts[: index + 1]
        elif operation == 1:
            parts.insert(index, rng.choice(parts))
        else:
            parts[index] = rng.choice(parts if operation == 2 else FUZZ_TOKENS)
    return b"".join(parts)


def assert_only_harflow_errors(path, read):
    content = path.read_bytes()
    read()
    for seed in range(MUTATION_COUNT):
        path.write_bytes(mutate_bytes(content, seed))
        with suppress(harflow.HarflowError):
            read()


def write_markers(path, people):
    return formats.write_trc(path.with_suffix(".trc"), np.ones((4, 2, 3)), ["a", "b"])


def write_timed_csv(path, people):
    rows = [(t / 10, t, name, 1 + t, 2, 3, 9) for t in range(3) for name in "ab"]
    header = ("time", "frame", "person", "a_x", "a_y", "b_x", "b_y")
    return formats.write_rows(path.with_suffix(".csv"), [header, *rows])


def write_ntu(path, people):
    rows = formats.list_ntu_rows({"0": np.ones((2, 25, 3))})
    return formats.write_rows(path.with_suffix(".skeleton"), rows, " ")


def write_ethovision(path, people):
    rows = formats.list_ethovision_rows(people["0"][:, :3])
    return formats.write_rows(path.with_suffix(".txt"), rows, ";")


OTHER_WRITERS = (write_markers, write_timed_csv, write_ntu, write_ethovision)


@pytest.mark.parametrize("write", [*formats.KEYPOINT_WRITERS, *OTHER_WRITERS])
def test_keypoints(tmp_path, write):
    path = write(tmp_path / "a", PEOPLE)
    target = min(path.iterdir()) if path.is_dir() else path
    assert_only_harflow_errors(target, lambda: is_single_file(path) and describe_file(path, fps=10))


@pytest.mark.parametrize("write", formats.ANNOTATION_WRITERS)
def test_annotations(tmp_path, write):
    path = write(tmp_path / "a", EVENTS)
    write_timed_csv(tmp_path / "take1", PEOPLE)
    formats.write_rows(tmp_path / "clips.csv", [("path", "annotations"), ("take1.csv", path.name)])
    assert_only_harflow_errors(path, lambda: (harflow.load_dataset(tmp_path), describe_file(path)))


@pytest.mark.parametrize("name", ["clips.csv", "layout.yaml"])
def test_tables_and_layouts(tmp_path, name):
    write_timed_csv(tmp_path / "a", PEOPLE)
    (tmp_path / "layout.yaml").write_text("up: y\nrename:\n  a: neck\nbones:\n  - [neck, b]\n")
    header = "path,label,subject,start,end,fps,individual\n"
    (tmp_path / "clips.csv").write_text(header + "a.csv,x,1,0,0.2,10,a\na.csv,y,2,0:00.1,,,\n")
    assert_only_harflow_errors(tmp_path / name, lambda: harflow.load_dataset(tmp_path))
