"""The accuracies that the papers report."""

from functools import cache
from pathlib import Path
from typing import Any

from harflow.utils.filesystem import read_yaml

MAX_CLIP_GAP = 3
"""A quoted accuracy is reproduced if the number of correct clips differs by at most this."""


def count_correct(percent: float, clip_count: int) -> int:
    """Return the number of correct clips that an accuracy of `percent` on `clip_count` implies."""
    return round(percent * clip_count / 100)


@cache
def load_published() -> Any:
    """Return the content of `published.yaml`, by paper: `islam` and `sanou`."""
    return read_yaml(Path(__file__).with_name("published.yaml"))
