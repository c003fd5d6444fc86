"""Download files and read archives. Import this lazily: only fetching needs its libraries."""

import gzip
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

from harflow.core.errors import BadSourceError

TIMEOUT = 20.0
"""Seconds without data after which a download fails."""
MAX_RETRIES = 1


@contextmanager
def download_file(url: str, directory: Path, *, progress: bool = False) -> Iterator[Path]:
    """Download `url` to a hidden, unverified temporary file under `directory`, and yield its path.

    Raises
    ------
    BadSourceError
        If the request fails. The message omits the URL, which may hold a mirror's password.
    """
    import pooch
    from requests import HTTPError, RequestException

    directory.mkdir(parents=True, exist_ok=True)
    pooch.get_logger().setLevel("WARNING")  # Level INFO prints the URL.
    downloader = pooch.HTTPDownloader(progressbar=progress, chunk_size=1 << 16, timeout=TIMEOUT)
    with TemporaryDirectory(dir=directory, prefix=".draft-") as temporary:
        fetcher = pooch.Pooch(Path(temporary), "", {"file": None}, {"file": url}, MAX_RETRIES)
        try:
            path = fetcher.fetch("file", downloader=downloader)
        except HTTPError as error:
            status = getattr(error.response, "status_code", "unknown")
            raise BadSourceError(f"HTTP status {status}") from None
        except RequestException as error:
            raise BadSourceError(f"no complete response ({type(error).__name__})") from None
        yield Path(path)


def iter_members(archive: Path, predicate: Callable[[Path], bool]) -> Iterator[tuple[Path, bytes]]:
    """Yield the path and content of each regular file in `archive` that satisfies `predicate`.

    Nothing is written to disk, and no link is followed.

    Raises
    ------
    BadSourceError
        If `archive` is no complete zip or tar file, or a member's path is absolute or has `..`.
    """
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                for path, name in [(_parse_member_path(name), name) for name in zipped.namelist()]:
                    if predicate(path) and not name.endswith("/"):
                        yield path, zipped.read(name)
        else:
            with tarfile.open(archive) as tar:
                for member in tar:
                    path = _parse_member_path(member.name)
                    if predicate(path) and member.isfile() and (file := tar.extractfile(member)):
                        yield path, file.read()
    except tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError:
        raise BadSourceError("not a complete zip or tar archive") from None


def _parse_member_path(name: str) -> Path:
    path = PureWindowsPath(name)  # Parses both separators, and drive letters.
    if path.anchor or ".." in path.parts:
        raise BadSourceError(f"the archive member {name!r} lies outside the archive's directory")
    return Path(*path.parts)
