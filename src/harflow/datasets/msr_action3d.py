"""MSR-Action3D: the standard subset of 557 of its 567 skeleton clips, 20 actions, 10 subjects."""

import numpy as np

from harflow.core import Clip, Kind, Layout, Skeleton
from harflow.datasets.pinned import PinnedSource, list_github_urls
from harflow.datasets.source import Benchmark, make_ids
from harflow.datasets.utkinect import COMMIT, REPOSITORY

URLS = list_github_urls(REPOSITORY, COMMIT, "data/MSRAction3D/real_world_coordinates/")
HOMEPAGE = "https://sites.google.com/view/wanqingli/data-sets/msr-action3d"
SOURCE = PinnedSource("msr-action3d", "msr_action3d", URLS, HOMEPAGE)
ACTIONS = (
    *("high arm wave", "horizontal arm wave", "hammer", "hand catch", "forward punch"),
    *("high throw", "draw X", "draw tick", "draw circle", "hand clap", "two hand wave"),
    *("side boxing", "bend", "forward kick", "side kick", "jogging", "tennis swing"),
    *("tennis serve", "golf swing", "pick up and throw"),
)
PARTS = ("elbow", "wrist", "hand", "knee", "ankle", "foot")
LAYOUT = Layout(
    joints=(
        *("left_shoulder", "right_shoulder", "neck", "spine", "left_hip", "right_hip"),
        "hip_centre",
        *(f"{side}_{part}" for part in PARTS for side in ("left", "right")),
        "head",
    ),
    lengths=(
        *(("spine", 0.2062), ("neck", 0.2777), ("head", 0.2535), ("shoulder", 0.2075)),
        *(("elbow", 0.2684), ("wrist", 0.2898), ("hand", 0.0683), ("hip", 0.1882)),
        *(("knee", 0.5745), ("ankle", 0.4270), ("foot", 0.1684)),
    ),
    curve_frames=76,
    face_front=False,
)


def _read_clips(kinds: tuple[Kind, ...]) -> list[Clip]:
    """Read the files in the checksum list, which omits the ten that published work excludes."""
    clips = []
    for name in SOURCE.checksums:
        positions = np.loadtxt(SOURCE.path / name, usecols=(0, 1, 2)).reshape(-1, 20, 3)
        positions[~positions.any(axis=2)] = np.nan
        label, subject = ACTIONS[int(name[1:3]) - 1], str(int(name[5:7]))
        clips.append(Clip(name[:11], label, subject, Skeleton(positions, LAYOUT)))
    return clips


BENCHMARK = Benchmark(
    title="MSR-Action3D",
    credit="Li, Zhang and Liu, 2010",
    sources={"skeleton": SOURCE},
    read=_read_clips,
    subjects=make_ids(10),
    halves="1 2 3 5 10; 2 3 4 5 10; 2 3 5 6 7; 2 3 5 6 8; 2 3 5 6 9; "
    "2 3 5 6 10; 2 3 5 7 8; 2 3 5 7 9; 2 3 5 8 10; 2 3 5 9 10",
)
