"""Florence3D-Action: 215 clips as skeletons and as video, 9 actions, 10 actors."""

import re

import numpy as np

from harflow.core import Clip, Kind, Layout, Skeleton, Video
from harflow.datasets.pinned import PinnedSource, list_github_urls
from harflow.datasets.source import Benchmark, make_ids

URLS = list_github_urls("mleage/Florence_3d_actions", "1babf68bd033a10af78b6ca8dcf3fbc92ee29c98")
HOMEPAGE = "https://www.micc.unifi.it/resources/datasets/florence-3d-actions-dataset/"
SKELETONS = PinnedSource("florence3d-skeleton", "florence3d", URLS, HOMEPAGE)
VIDEOS = PinnedSource("florence3d-video", "florence3d", URLS, HOMEPAGE)
ACTIONS = (
    *("wave", "drink", "answer phone", "clap", "tie laces"),
    *("sit down", "stand up", "read watch", "bow"),
)
JOINTS = (
    *("head", "neck", "spine"),
    *(f"{side}_{part}" for side in ("left", "right") for part in ("shoulder", "elbow", "wrist")),
    *(f"{side}_{part}" for side in ("left", "right") for part in ("hip", "knee", "ankle")),
)
LAYOUT = Layout(
    joints=JOINTS,
    lengths=(
        *(("neck", 0.2042), ("head", 0.2534), ("shoulder", 0.1568), ("elbow", 0.2668)),
        *(("wrist", 0.3139), ("hip", 0.2258), ("knee", 0.4376), ("ankle", 0.4058)),
    ),
    curve_frames=35,
)


def _read_clips(kinds: tuple[Kind, ...]) -> list[Clip]:
    """Match the videos to the skeletons, which are in order of actor and then video number."""
    videos = []
    for name in VIDEOS.checksums:
        number, actor, _, category = map(int, re.findall(r"\d+", name))
        videos.append((actor, number, category, name))
    if "skeleton" in kinds:
        rows = np.loadtxt(SKELETONS.path / "Florence_dataset_WorldCoordinates.txt")
    clips = []
    for index, (actor, _, category, name) in enumerate(sorted(videos), start=1):
        skeleton = None
        if "skeleton" in kinds:
            skeleton = Skeleton(rows[rows[:, 0] == index, 3:].reshape(-1, 15, 3) / 1000, LAYOUT)
        video = Video(VIDEOS.path / name) if "video" in kinds else None
        clips.append(Clip(f"video{index:03}", ACTIONS[category - 1], str(actor), skeleton, video))
    return clips


BENCHMARK = Benchmark(
    title="Florence3D",
    credit="Seidenari et al., 2013",
    sources={"skeleton": SKELETONS, "video": VIDEOS},
    read=_read_clips,
    subjects=make_ids(10),
    halves="3 4 5 6 10; 1 3 5 9 10; 1 2 4 6 9; 2 3 6 8 10; 3 4 6 7 9; "
    "1 2 6 8 10; 1 2 6 7 10; 1 3 5 6 8; 2 3 6 9 10; 1 2 6 9 10",
    notes={"video": "Not pure RGB: the tracker's joints are drawn into these videos."},
)
