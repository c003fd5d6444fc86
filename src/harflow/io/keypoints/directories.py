"""List a directory that has a file for each frame."""

import re
from pathlib import Path

from harflow.core import HarflowError


def list_frame_files(directory: Path, pattern: re.Pattern[str], kind: str) -> list[re.Match[str]]:
    """Return the matches of the file names in `directory`, in order of frame.

    Parameters
    ----------
    directory
        It must hold the files of one video.
    pattern
        Matches a frame's file name, with the groups `series` and `frame`.
    kind
        The kind of file, for the error message.
    """
    names = sorted(path.name for path in directory.iterdir())
    files = list(filter(None, map(pattern.fullmatch, names)))
    series = sorted({file["series"] for file in files})
    if len(series) != 1:
        actual = f"those of {series[0]}* and {series[1]}*" if series else "none"
        raise HarflowError(f"expected the {kind} files of one video, and found {actual}")
    return sorted(files, key=lambda file: int(file["frame"]))
