"""Locate BlazePose's two files: in a directory that the user names, or at Google's URL."""

from pathlib import Path
from threading import Lock

from harflow.core import UnavailableError
from harflow.datasets.pinned import PinnedSource
from harflow.datasets.source import Source, list_file_stamps
from harflow.utils import cache
from harflow.utils.content_hash import get_file_checksum
from harflow.utils.filesystem import hash_json

NAME = "blazepose"
FILES = ("pose_detection.tflite", "pose_landmark_full.tflite")
BASE_URL = "https://storage.googleapis.com/mediapipe-assets/"
_DOWNLOAD_LOCK = Lock()


class _CachedSource(PinnedSource):
    """Files in the user's cache, so that one download serves every directory and study."""

    @property
    def path(self) -> Path:
        return cache.get_directory() / NAME


_PUBLISHED = _CachedSource(NAME, NAME, (BASE_URL,), BASE_URL + FILES[0])


class PoseNetworks(Source):
    """The pose networks. `folder` is the setting: "blazepose", or a directory with `FILES`."""

    @property
    def pinned(self) -> bool:  # type: ignore[override]
        return self.folder == NAME and not Path(NAME).is_dir()

    @property
    def path(self) -> Path:
        return _PUBLISHED.path if self.pinned else Path(self.folder).expanduser()

    def get_fingerprint(self) -> str:
        if self.pinned:
            return hash_json([_PUBLISHED.checksums[name][0] for name in FILES])
        self.fetch_files()
        return hash_json([get_file_checksum(self.path / name) for name in FILES])

    def get_state(self) -> str:
        if self.pinned:
            return _PUBLISHED.get_state()
        return hash_json([self.folder, list_file_stamps(self.path)])

    def fetch_files(self) -> None:
        if self.pinned:
            _download_networks()
        elif missing := [name for name in FILES if not (self.path / name).is_file()]:
            message = f"the directory {self.folder} lacks {missing[0]}"
            raise UnavailableError(f"{message}; it is at {BASE_URL}{missing[0]}", transient=True)


def _download_networks() -> None:
    try:
        with _DOWNLOAD_LOCK:
            cache.get_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
            _PUBLISHED.fetch_files()
    except OSError as error:
        message = f"the pose networks are not available: {cache.format_error(error)}"
        raise UnavailableError(message, transient=True) from None
    except UnavailableError as error:
        raise UnavailableError(
            f"the pose networks are not available: {error}. Or download {' and '.join(FILES)} "
            f"from {BASE_URL}<file> into a directory, and name it in the setting pose.networks",
            transient=error.transient,
        ) from None
