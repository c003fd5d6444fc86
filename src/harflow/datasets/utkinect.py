"""UTKinect-Action3D: 199 skeleton clips, 10 actions, 10 subjects."""

import re
from collections.abc import Iterator

import numpy as np

from harflow.core import Clip, Kind, Layout, Skeleton
from harflow.datasets.pinned import PinnedSource, list_github_urls
from harflow.datasets.source import Benchmark, make_ids

REPOSITORY = "ahmedhamdy2121/CV_Action_Recognition_2015"
COMMIT = "7eb289d2b1a52a2d196880e676759300a2b685df"
URLS = list_github_urls(REPOSITORY, COMMIT, "data/UTKinect/joints/")
HOMEPAGE = "https://cvrc.ece.utexas.edu/KinectDatasets/HOJ3D.html"
SOURCE = PinnedSource("utkinect", "utkinect", URLS, HOMEPAGE, flat=True)
SIDES = ("left", "right")
LAYOUT = Layout(
    joints=(
        *("hip_centre", "spine", "neck", "head"),
        *(f"{side}_{part}" for side in SIDES for part in ("shoulder", "elbow", "wrist", "hand")),
        *(f"{side}_{part}" for side in SIDES for part in ("hip", "knee", "ankle", "foot")),
    ),
    lengths=(
        *(("spine", 0.0686), ("neck", 0.3407), ("head", 0.1973), ("shoulder", 0.1635)),
        *(("elbow", 0.2658), ("wrist", 0.2370), ("hand", 0.0827), ("hip", 0.0748)),
        *(("knee", 0.3898), ("ankle", 0.3339), ("foot", 0.0936)),
    ),
    curve_frames=74,
)

Segment = tuple[str, int, int]
"""An action as the label file spells it, with its first and last frame number."""


def iter_recordings() -> Iterator[tuple[str, str, np.ndarray, np.ndarray, list[Segment]]]:
    """Read the untrimmed recordings, with Vemulapalli's corrected labels, as published work does.

    Yields
    ------
    tuple
        The name, the subject, the frame numbers (frames,), the positions (frames, 20, 3) in
        metres, and the segments.
    """
    text = (SOURCE.path / "actionLabel_modified.txt").read_text()
    for name, lines in re.findall(r"(s\d\d_e\d\d)((?:\s+\w+:.*)+)", text):
        rows = np.loadtxt(SOURCE.path / "joints" / f"joints_{name}.txt")
        numbers, indices = np.unique(rows[:, 0], return_index=True)  # Frame numbers may repeat.
        matches = re.findall(r"(\w+): *(\d+) +(\d+)", lines)
        segments = [(action, int(start), int(end)) for action, start, end in matches]
        yield name, str(int(name[1:3])), numbers, rows[indices, 1:].reshape(-1, 20, 3), segments


def format_label(action: str) -> str:
    """Convert the camel-case `action`, such as `sitDown`, to a label, such as `sit down`."""
    return re.sub("[A-Z]", r" \g<0>", action).lower()


def _read_clips(kinds: tuple[Kind, ...]) -> list[Clip]:
    clips = []
    for name, subject, numbers, positions, segments in iter_recordings():
        for action, *bounds in segments:
            start, end = (np.abs(numbers - bound).argmin() for bound in np.array(bounds))
            step = 2 if (subject, action) == ("9", "carry") else 1
            skeleton = Skeleton(positions[start : end + 1 : step], LAYOUT)
            clips.append(Clip(f"{name}_{action}", format_label(action), subject, skeleton))
    return clips


BENCHMARK = Benchmark(
    title="UTKinect",
    credit="Xia, Chen and Aggarwal, 2012",
    sources={"skeleton": SOURCE},
    read=_read_clips,
    subjects=make_ids(10),
    halves="2 5 7 8 9; 2 3 8 9 10; 2 3 6 7 8; 3 5 6 8 9; 2 4 5 6 10; "
    "3 6 7 8 9; 1 2 4 6 7; 2 7 8 9 10; 1 3 6 9 10; 1 6 8 9 10",
)
