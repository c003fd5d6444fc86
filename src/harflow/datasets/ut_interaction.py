"""UT-Interaction, set 1: 60 outdoor camera clips of two people, 6 interactions, 10 sequences."""

from harflow.core import Clip, Kind
from harflow.datasets.pinned import PinnedSource, list_github_urls
from harflow.datasets.source import Benchmark, make_ids

REPOSITORY = "deliangWu/Video-Interaction-Recognition-and-Detection-"
DIRECTORY = "datasets/UT_Interaction/ut-interaction_segmented_set1/segmented_set1/"
RAW_URL, _ = list_github_urls(REPOSITORY, "0b703755a0e66c3eec09fc341a4689d636c31816", DIRECTORY)
HOMEPAGE = "https://cvrc.ece.utexas.edu/SDHA2010/Human_Interaction.html"
SOURCE = PinnedSource("ut-interaction", "ut_interaction", (RAW_URL,), HOMEPAGE)
ACTIONS = ("shake hands", "hug", "kick", "point", "punch", "push")


def _read_clips(kinds: tuple[Kind, ...]) -> list[Clip]:
    """Use the sequence as the subject. Files are named `<index>_<sequence>_<class>.avi`."""
    clips = []
    for name in SOURCE.checksums:
        stem = name.removesuffix(".avi")
        _, sequence, action = stem.split("_")
        clips.append(Clip(stem, ACTIONS[int(action)], sequence, video=SOURCE.path / name))
    return clips


BENCHMARK = Benchmark(
    title="UT-Interaction, set 1",
    credit="Ryoo and Aggarwal, 2010",
    sources={"video": SOURCE},
    read=_read_clips,
    subjects=make_ids(10),
    notes={
        "video": "Sequences are held out, not people, who recur among them. Each clip is cropped "
        "to its action, and a crop's shape may hint at its class."
    },
)
