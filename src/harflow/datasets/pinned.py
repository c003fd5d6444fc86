"""Files with pinned checksums, fetched from the mirror or else from a URL, and verified.

Every job imports this module through the registry, so `download` and tqdm are imported lazily.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harflow.core.errors import BadSourceError, HarflowError, UnavailableError
from harflow.datasets.source import Source, is_download_allowed, list_file_stamps, locate_in_mirror
from harflow.utils.filesystem import hash_json, write_atomically


def list_github_urls(repository: str, commit: str, directory: str = "") -> tuple[str, str]:
    """Return the URLs of the raw files in `directory` of `repository`, and of its zip archive."""
    raw_url = f"https://raw.githubusercontent.com/{repository}/{commit}/{directory}"
    return raw_url, f"https://codeload.github.com/{repository}/zip/{commit}"


@dataclass(frozen=True)
class PinnedSource(Source):
    """The files that `checksums/<name>.txt` lists. Only verified files are stored."""

    urls: tuple[str, ...] = ()
    """Tried in order. A URL that ends in `/` is a directory of files; any other is an archive."""
    homepage: str = ""
    flat: bool = False
    """Whether `urls` serve all files from one directory, without their subdirectories."""
    pinned = True

    @cached_property
    def checksums(self) -> dict[str, list[str]]:
        """The accepted SHA-256 sums or `git:` blob ids of each file."""
        text = (Path(__file__).parent / "checksums" / f"{self.name}.txt").read_text()
        return {name: checksums for name, *checksums in map(str.split, text.splitlines())}

    @cached_property
    def _names_by_checksum(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name, checksums in self.checksums.items():
            for checksum in checksums:
                names.setdefault(checksum, []).append(name)
        return names

    def get_fingerprint(self) -> str:
        return hash_json(self.checksums)

    def get_state(self) -> str:
        stamps = [stamp for stamp in list_file_stamps(self.path) if stamp[0] in self.checksums]
        if len(stamps) == len(self.checksums):
            return hash_json([self.checksums, stamps])
        mirror = locate_in_mirror(self.folder)
        mirror_state = list_file_stamps(mirror) if isinstance(mirror, Path) else mirror
        return hash_json([self.checksums, stamps, mirror_state, is_download_allowed()])

    def fetch_files(self) -> None:
        """Verify the existing files, which are never replaced, and fetch the missing ones."""
        for name in self.checksums:
            path = self.path / name
            if path.exists() and name not in self._match_content(path.read_bytes()):
                advice = "move it elsewhere to have it fetched again"
                raise HarflowError(f"{path} is not the published file (wrong checksum); {advice}")
        if not self._list_missing():
            return
        locations = {"the mirror": mirror} if (mirror := locate_in_mirror(self.folder)) else {}
        locations |= {url: url for url in self.urls if is_download_allowed()}
        reasons = []
        for title, location in locations.items():
            try:
                if isinstance(location, str) and not location.endswith("/"):
                    return self._fetch_archive(location)
                return self._fetch_directory(location)
            except BadSourceError as error:
                reasons.append(f"{title}: {error}")
        if not is_download_allowed():
            reasons.append("downloads are off (HARFLOW_NO_DOWNLOAD)")
        missing = self._list_missing()
        files = missing[0] if len(missing) == 1 else f"{len(missing)} files such as {missing[0]}"
        raise UnavailableError(
            f"{'; '.join(reasons)}. Put {files} in {self.path.as_posix()}/ (see {self.homepage})",
            transient=any(isinstance(location, str) for location in locations.values()),
        )

    def _list_missing(self) -> list[str]:
        return [name for name in self.checksums if not (self.path / name).exists()]

    def _match_content(self, content: bytes) -> list[str]:
        """Return the names of the files whose checksum is that of `content`."""
        blob_id = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
        checksums = hashlib.sha256(content).hexdigest(), f"git:{blob_id}"
        return [name for key in checksums for name in self._names_by_checksum.get(key, ())]

    def _fetch_directory(self, location: Path | str) -> None:
        from tqdm import tqdm

        from harflow.datasets.download import download_file

        names = self._list_missing()
        if isinstance(location, Path) and not all((location / name).is_file() for name in names):
            raise BadSourceError("files are missing")
        for name in tqdm(names, desc=self.name, unit="file", delay=1):
            if isinstance(location, Path):
                self._store_content((location / name).read_bytes())
            else:
                remote_name = Path(name).name if self.flat and location in self.urls else name
                with download_file(location + remote_name, self.path) as path:
                    self._store_content(path.read_bytes())
            if not (self.path / name).exists():
                raise BadSourceError(f"{name} failed verification")

    def _fetch_archive(self, url: str) -> None:
        """Verify the members by name and checksum, since hosts may repack the archive."""
        from harflow.datasets.download import download_file, iter_members

        base_names = {Path(name).name for name in self._list_missing()}
        with download_file(url, self.path, progress=True) as archive:
            for _, content in iter_members(archive, lambda member: member.name in base_names):
                self._store_content(content)
        if missing := self._list_missing():
            raise BadSourceError(f"{missing[0]} is missing or failed verification")

    def _store_content(self, content: bytes) -> None:
        """Write `content` to each missing file whose checksum it has."""
        for name in self._match_content(content):
            if not (self.path / name).exists():
                with write_atomically(self.path / name) as temporary:
                    temporary.write_bytes(content)
