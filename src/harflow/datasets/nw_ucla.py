"""Northwestern-UCLA: 10 actions of 10 people, recorded by three cameras simultaneously."""

import json

import numpy as np

from harflow.core import Clip, Kind, Skeleton
from harflow.datasets.pinned import PinnedSource, list_github_urls
from harflow.datasets.source import Benchmark
from harflow.datasets.utkinect import LAYOUT

REPOSITORY, COMMIT = "Soumyabrata2003/Simba", "4a376c450cc4bdb97f5863a0b30d1040ebc962b2"
URLS = list_github_urls(REPOSITORY, COMMIT, "data/NW-UCLA/all_sqe/")
SOURCE = PinnedSource("nw-ucla", "nw_ucla", URLS, f"https://github.com/{REPOSITORY}")
ACTIONS = {
    "a01": "pick up with one hand",
    "a02": "pick up with two hands",
    "a03": "drop trash",
    "a04": "walk around",
    "a05": "sit down",
    "a06": "stand up",
    "a08": "donning",
    "a09": "doffing",
    "a11": "throw",
    "a12": "carry",
}
CAMERAS = {"v01": "camera1", "v02": "camera2", "v03": "camera3"}


def _read_clips(kinds: tuple[Kind, ...]) -> list[Clip]:
    """Use the camera as the subject. The checksum list omits camera 3's duplicates of camera 2."""
    clips = []
    for name in SOURCE.checksums:
        clip_id = name.removesuffix(".json")
        action, _, _, view = clip_id.split("_")
        positions = np.array(json.loads((SOURCE.path / name).read_bytes())["skeletons"])
        positions[~positions.any(axis=2)] = np.nan
        if len(positions) == 1:  # One training clip has 1 frame, and models need 2.
            positions = positions.repeat(2, axis=0)
        clips.append(Clip(clip_id, ACTIONS[action], CAMERAS[view], Skeleton(positions, LAYOUT)))
    return clips


BENCHMARK = Benchmark(
    title="Northwestern-UCLA",
    credit="Wang, Nie, Xia, Wu and Zhu, 2014",
    sources={"skeleton": SOURCE},
    read=_read_clips,
    subjects=tuple(CAMERAS.values()),
    folds="camera3",
    notes={
        "skeleton": "A camera is held out, not people: the same performances are in the training "
        "clips, seen from other angles. 95 of camera 3's 464 clips, all those of two actions, are "
        "copies of camera 2's and are left out, so published figures over 464 are not comparable."
    },
)
