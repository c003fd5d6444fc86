"""The artifact store: building and verifying artifacts, and restoring them from published files.

Only files that harflow wrote are deleted or replaced. Any other is moved to `data/set-aside/`.
"""

import re
import shutil
import sys
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from harflow.core import HarflowError
from harflow.utils import filesystem
from harflow.utils.content_hash import ChecksumMemo
from harflow.utils.filesystem import read_record, write_json
from harflow.utils.outputs import is_generated, list_files
from harflow.workflow.job import SPECS, STORE

LISTING = ".artifact.json"
"""The file in each artifact that lists its files and their checksums."""
CHECKSUMS = STORE / "checksums.json"
MANIFEST = Path("data/derived/manifest.json")
"""For each published artifact, its target directory (key `folder`) and its files' checksums."""
METRICS, REPORT = Path("results/metrics.json"), Path("results/report.html")
GENERATED = [Path("results", name) for name in ("tables", "figures", "plots", "models")]
GENERATED += [MANIFEST.parent]
"""The directories that every study's `dvc.yaml` lists as outputs. New outputs go inside them."""
ARTIFACT_NAME = re.compile(r"[\w.-]+\.[0-9a-f]{16}")
SCORE_KEYS = {"accuracy", "macro_f1", "clips", "folds"}


@contextmanager
def open_checksums() -> Iterator[ChecksumMemo]:
    """Yield the store's memo for `get_file_checksum`, and save the entries that were used."""
    saved, used = read_record(CHECKSUMS), dict[str, str]()
    yield ChainMap(used, saved)
    if used != saved:
        write_json(CHECKSUMS, used)


def verify_files(directory: Path, checksums: dict[str, str], memo: ChecksumMemo) -> bool:
    """Return whether all files of `checksums` are in `directory`, unmodified."""
    return all(is_generated(directory / name, [sha], memo) for name, sha in checksums.items())


@contextmanager
def build_artifact(artifact: Path) -> Iterator[Path]:
    """Yield an empty directory, which becomes `artifact` only if the block succeeds."""
    with filesystem.write_atomically(artifact) as temporary:
        temporary.mkdir()
        yield temporary
        files = {path.relative_to(temporary).as_posix(): path for path in list_files(temporary)}
        checksums = {name: filesystem.hash_file(path) for name, path in files.items()}
        write_json(temporary / LISTING, {"files": checksums})
        discard_artifact(artifact)


def list_artifacts() -> list[Path]:
    """Return the directories of all artifacts in the store."""
    paths = (path for path in STORE.glob("*/*") if ARTIFACT_NAME.fullmatch(path.name))
    return [path for path in paths if path.is_dir(follow_symlinks=False)]


def read_listing(artifact: Path) -> dict[str, str]:
    """Return the checksum of each file of `artifact`, by relative path."""
    return dict(read_record(artifact / LISTING).get("files", {}))


def discard_artifact(artifact: Path) -> None:
    """Delete `artifact`, after setting aside any file in it that harflow did not write."""
    generated = {*read_listing(artifact), LISTING, ".snakemake_timestamp"}
    for path in list_files(artifact):
        if path.relative_to(artifact).as_posix() not in generated:
            quarantine_file(path)
    filesystem.remove_path(artifact)


def make_quarantine(study: Path) -> Path:
    """Create and return a new directory under `data/set-aside/` of `study`."""
    directory = study / f"data/set-aside/{datetime.now():%Y%m%d-%H%M%S-%f}"
    directory.mkdir(parents=True)
    return directory


def quarantine_file(path: Path) -> None:
    """Move the file at the relative `path` to `data/set-aside/`, and print a message."""
    target = make_quarantine(Path()) / path
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, target)
    print(f"{path} is not as harflow wrote it; moved it to {target}", file=sys.stderr)


def repair_store() -> None:
    """Drop unfinished and corrupt artifacts, and restore published ones that the store lacks."""
    roots = Path("data/raw"), STORE, *GENERATED
    for path in [path for root in roots for path in root.rglob(".draft-*")]:
        if filesystem.TEMPORARY_NAME.fullmatch(path.name):
            filesystem.remove_path(path)
    for path in SPECS.glob("*.json"):
        if ARTIFACT_NAME.fullmatch(path.stem):
            path.unlink()
    manifest, is_published = read_record(MANIFEST), True
    with open_checksums() as memo:
        for artifact in list_artifacts():
            listing = read_record(artifact / LISTING)
            if "files" not in listing or not verify_files(artifact, listing["files"], memo):
                discard_artifact(artifact)
        for name, entry in _select_safe_entries(manifest).items():
            if not verify_files(Path(entry["folder"]), entry["files"], memo):
                is_published = False
            elif not (STORE / name).exists():
                with build_artifact(STORE / name) as temporary:
                    for file in entry["files"]:
                        filesystem.copy_file(Path(entry["folder"], file), temporary / file)
    for artifact in (path for path in list_artifacts() if path.parent.name == "publish"):
        if not is_published or read_record(artifact / MANIFEST.name) != manifest:
            discard_artifact(artifact)


def _select_safe_entries(manifest: dict[str, Any]) -> dict[str, Any]:
    """Drop entries with paths outside the generated ones: `manifest` may come from a remote."""

    def is_safe(name: str, entry: dict[str, Any]) -> bool:
        paths = [Path(entry["folder"], file) for file in entry["files"]]
        inside = (p in (METRICS, REPORT) or any(map(p.is_relative_to, GENERATED)) for p in paths)
        is_artifact = re.fullmatch(rf"\w+/{ARTIFACT_NAME.pattern}", name)
        return bool(is_artifact) and all(inside) and not any(".." in path.parts for path in paths)

    return {name: entry for name, entry in manifest.items() if is_safe(name, entry)}


def list_published(manifest: dict[str, Any]) -> dict[Path, str]:
    """Return the checksum of each published file of `manifest`, by its published path."""
    entries = _select_safe_entries(manifest).values()
    return {Path(e["folder"], name): sha for e in entries for name, sha in e["files"].items()}


def check_foreign_results() -> None:
    """Raise `HarflowError` if `METRICS` or `REPORT` exists and no study wrote it.

    Without a manifest, as after `data/` was deleted, they are recognized by their structure.
    """
    published = list_published(read_record(MANIFEST))
    for path, has_structure in ((METRICS, _is_metrics_file), (REPORT, _is_report_file)):
        if path.exists() and path not in published and not has_structure(path):
            raise HarflowError(f"{path} was not written by this study; move it, and run again")


def _is_metrics_file(path: Path) -> bool:
    scores = [read_record(path)]
    for _ in ("data set", "model", "protocol"):
        scores = [inner for s in scores for inner in (s.values() if isinstance(s, dict) else [s])]
    if not scores:
        return path.read_bytes() == b"{}\n"
    return all(isinstance(score, dict) and score.keys() >= SCORE_KEYS for score in scores)


def _is_report_file(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<title>harflow results</title>" in file.read(20_000)
