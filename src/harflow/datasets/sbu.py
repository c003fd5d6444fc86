"""SBU Kinect Interaction: 282 clips of two people, 8 interactions, 7 people in 21 pairs."""

import numpy as np

from harflow.core import Clip, Kind, Layout, Tracks
from harflow.datasets.florence3d import JOINTS
from harflow.datasets.pinned import PinnedSource, list_github_urls
from harflow.datasets.source import Benchmark

REPOSITORY = (
    "fandulu/Keras-for-Co-occurrence-Feature-Learning-from-Skeleton-Data-for-Action-Recognition"
)
URLS = list_github_urls(REPOSITORY, "aedd8f564c937d48f0b8381d3f22ccdabbb88be3", "data/SBU/")
SOURCE = PinnedSource("sbu", "sbu", URLS, f"https://github.com/{REPOSITORY}")
ACTIONS = ("approach", "depart", "kick", "push", "shake hands", "hug", "exchange", "punch")
LAYOUT = Layout(JOINTS)
ORIGIN, SCALE = (1.28, 0.96, 0.0), (-2.56, -1.92, 1.28)
"""The affine map from the files' normalized coordinates to metres."""
FOLDS = (
    "s01s02 s03s04 s05s02 s06s04; s02s03 s02s07 s03s05 s05s03; s01s03 s01s07 s07s01 s07s03; "
    "s02s01 s02s06 s03s02 s03s06; s04s02 s04s03 s04s06 s06s02 s06s03"
)


def _read_clips(kinds: tuple[Kind, ...]) -> list[Clip]:
    """Use the pair as the subject. A row has a frame number, then both people's joints."""
    clips = []
    for name in SOURCE.checksums:
        pair, action, take, _ = name.split("/")
        rows = np.loadtxt(SOURCE.path / name, delimiter=",")
        positions = rows[:, 1:].reshape(len(rows), 2, -1, 3) * SCALE + ORIGIN
        tracks = Tracks.from_numpy(positions, LAYOUT)
        clips.append(Clip(f"{pair}_{action}_{take}", ACTIONS[int(action) - 1], pair, tracks=tracks))
    return clips


BENCHMARK = Benchmark(
    title="SBU Kinect Interaction",
    credit="Yun, Honorio, Chattopadhyay, Berg and Samaras, 2012",
    sources={"skeleton": SOURCE},
    read=_read_clips,
    subjects=tuple(sorted(FOLDS.replace(";", "").split())),
    folds=FOLDS,
    notes={
        "skeleton": "Pairs are held out, not people: the same seven people are in the training "
        "and the test clips, with other partners or in the other role."
    },
)
