"""UW-IOM: 20 people handling boxes and rods, one long recording each, with 17 actions."""

import numpy as np

from harflow.core import Clip, Interval, Kind, Layout, Recording, Tracks
from harflow.datasets.pinned import PinnedSource, list_github_urls
from harflow.datasets.source import Benchmark, make_ids

REPOSITORY = "BehnooshParsa/MTL-ERA"
URLS = list_github_urls(REPOSITORY, "0153eb9fa0da3272a3e964cf67216ccf41b7bebc", "Data/UW/")
SOURCE = PinnedSource("uw-iom", "uw_iom", URLS, f"https://github.com/{REPOSITORY}")
FPS = 12
"""The nominal frame rate; the files have no timestamps."""
PARTS = ("ankle", "knee", "hip", "wrist", "elbow", "shoulder")
LIMB_JOINTS = tuple(f"{side}_{part}" for part in PARTS for side in ("right", "left"))
LAYOUT = Layout((*LIMB_JOINTS, "neck", "head", "spine"))
ACTIONS = (
    *("walking", "stand reach top", "box stand pick up top", "box stand place mid", "standing"),
    *("rod stand pick up top", "rod stand place mid", "box stand pick up mid"),
    *("rod stand pick up mid", "bend", "rod bend pick up low", "box bend place low"),
    *("rod bend place low", "box stand place top", "rod stand place top", "box bend pick up low"),
    "box walk hold",
)
NOTE = "UW-IOM's actions follow a script, which flatters a model that learns order."


def _read_clips(kinds: tuple[Kind, ...]) -> list[Clip]:
    return [_read_recording(subject) for subject in make_ids(20)]


def _read_recording(subject: str) -> Clip:
    name = subject.zfill(2)
    z_up = np.load(SOURCE.path / "Poses" / f"{name}_pose3d.npy")
    actions = np.load(SOURCE.path / "Labels" / "ClassNumber" / f"{name}.npy")
    tracks = Tracks.from_numpy(z_up[..., [1, 2, 0]], LAYOUT, fps=FPS)
    starts = np.flatnonzero(np.diff(actions, prepend=-1)).tolist()
    intervals = [
        Interval(start / FPS, end / FPS, ACTIONS[actions[start]])
        for start, end in zip(starts, [*starts[1:], len(actions)], strict=True)
    ]
    return Recording(tracks=tracks).clip(id=name, subject=subject, intervals=intervals)


BENCHMARK = Benchmark(
    title="UW-IOM",
    credit="Parsa et al., 2019; poses by Parsa and Banerjee, 2021",
    sources={"skeleton": SOURCE},
    read=_read_clips,
    subjects=make_ids(20),
    notes={"skeleton": NOTE},
    folds="7 10 12 13 15",
    annotated=True,
)
