"""Weizmann silhouettes: 93 clips of binary masks, 10 actions, 9 subjects."""

import numpy as np

from harflow.core import Clip, Kind
from harflow.datasets.pinned import PinnedSource, list_github_urls
from harflow.datasets.source import Benchmark

REPOSITORY = "shenchao8607/Action-recognition-using-MHI-based-Hu-moments-with-HMMs"
URLS = list_github_urls(REPOSITORY, "634103bde4c64f11a4eb332e3c1bfedc9f2dbd37", "data/")
HOMEPAGE = "http://www.wisdom.weizmann.ac.il/~vision/SpaceTimeActions.html"
SOURCE = PinnedSource("weizmann", "weizmann", URLS, HOMEPAGE)


def _read_clips(kinds: tuple[Kind, ...]) -> list[Clip]:
    from scipy.io import loadmat

    masks = loadmat(SOURCE.path / "original_masks.mat", simplify_cells=True)["original_masks"]
    clips = []
    for name in sorted(masks):
        subject, action = name.split("_")
        # `run1` and `run2` are repetitions of one action; `wave1` and `wave2` are two actions.
        label = action if action.startswith("wave") else action.rstrip("12")
        frames = np.ascontiguousarray(masks.pop(name).transpose(2, 0, 1) > 0) * np.uint8(255)
        clips.append(Clip(name, label, subject, video=frames))
    return clips


BENCHMARK = Benchmark(
    title="Weizmann",
    credit="Gorelick, Blank et al., 2005",
    sources={"video": SOURCE},
    read=_read_clips,
    subjects=("daria", "denis", "eli", "ido", "ira", "lena", "lyova", "moshe", "shahar"),
    notes={"video": "Silhouettes, not camera frames."},
)
