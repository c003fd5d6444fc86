"""Which files harflow wrote, and writing into a user's directory without replacing any other."""

import logging
from collections.abc import Callable, Collection, Container, Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any

from harflow.core import HarflowError
from harflow.utils.content_hash import ChecksumMemo, get_file_checksum
from harflow.utils.filesystem import hash_file, hash_json, read_record, write_atomically, write_json

Writers = dict[str, Callable[[Path], object]]
"""For each file name, the function that writes the file to a path."""
RECORD = ".harflow.json"
"""For each file that harflow wrote in a directory, a list of its valid checksums."""
RUNS_KEY = "/runs"
"""The entry of `RECORD` that lists each run's `files` and `inputs`. No file has this name."""
ARCHIVE = "previous"
LOCK, LOCK_TIMEOUT = ".harflow.lock", 600


def is_generated(path: Path, checksums: Container[str], memo: ChecksumMemo | None = None) -> bool:
    """Return whether `path` is a file that harflow wrote, unmodified.

    Parameters
    ----------
    path
        Any path. A symbolic link is followed.
    checksums
        The checksums that harflow recorded when it wrote the file.
    memo
        Passed to `get_file_checksum`.
    """
    return path.is_file() and get_file_checksum(path, {} if memo is None else memo) in checksums


def list_files(directory: Path) -> list[Path]:
    """Return the files and symbolic links at any depth under `directory`, sorted."""
    return sorted(path for path in directory.rglob("*") if path.is_symlink() or not path.is_dir())


def _is_replaceable(path: Path) -> bool:
    checksums = read_record(path.with_name(RECORD)).get(path.name)
    return not path.is_symlink() and is_generated(path, checksums or ())


def check_writable(directory: Path, names: Iterable[str]) -> None:
    """Raise `HarflowError` if one of `names` in `directory` is a user's file, or was edited."""
    if directory.exists() and not directory.is_dir():
        raise HarflowError(f"{directory} is a file; --out takes a directory")
    for path in (directory / name for name in names):
        if path.exists(follow_symlinks=False) and not _is_replaceable(path):
            raise HarflowError(
                f"{path} was not written by harflow, or was edited since; "
                "move it, or choose another directory"
            )


def get_input_id(directory: Path, *parts: Path | str) -> str:
    """Hash the `parts` of one input. Paths count relative to `directory`, so both may be moved."""
    return hash_json([get_relative_path(directory, p) if isinstance(p, Path) else p for p in parts])


def get_relative_path(directory: Path, path: Path) -> str:
    """Return `path` relative to `directory`; absolute if it is on another drive of Windows."""
    with suppress(ValueError):
        return path.resolve().relative_to(directory.resolve(), walk_up=True).as_posix()
    return path.resolve().as_posix()


def read_inputs(directory: Path) -> dict[str, frozenset[str]]:
    """Return the `inputs` that `write_outputs` recorded for each file that is in `directory`."""
    inputs: dict[str, frozenset[str]] = {}
    for run in _read_runs(read_record(directory / RECORD)):
        names = (name for name in run["files"] if (directory / name).exists())
        inputs |= dict.fromkeys(names, frozenset(run["inputs"]))
    return inputs


def _read_runs(record: dict[str, Any]) -> list[dict[str, list[str]]]:
    return record.get(RUNS_KEY, [])


def check_same_run(directory: Path, names: Collection[str], inputs: Iterable[str]) -> None:
    """Raise as `check_writable` does, or if one of `names` has results of other `inputs`."""
    check_writable(directory, names)
    recorded, current = read_inputs(directory), set(inputs)
    for name in names:
        if not recorded.get(name, current) <= current:
            raise HarflowError(
                f"{directory / name} holds the results of other files, another individual or "
                "another model; choose another --out, or pass all files in one command"
            )


def lock_directory(directory: Path) -> AbstractContextManager[object]:
    """Create `directory`, and return a reentrant lock that excludes other writing processes."""
    from filelock import SoftFileLock  # It leaves no file behind, and works on network drives.

    directory.mkdir(parents=True, exist_ok=True)
    return SoftFileLock(directory.resolve() / LOCK, timeout=LOCK_TIMEOUT, is_singleton=True)


def write_outputs(
    directory: Path,
    files: Writers,
    outdated: Iterable[str] = (),
    inputs: Collection[str] | None = None,
) -> None:
    """Write all of `files` into `directory`, or none of them.

    Parameters
    ----------
    directory
        The output directory, which is created if necessary.
    files
        The writer of each file.
    outdated
        Names of an earlier run's files, which are removed unless they are in `files` or edited.
    inputs
        Identifiers of what this run read. An earlier file is replaced only if these include all of
        its own, and otherwise moves to `previous/<number>/`. With None it is always replaced.

    Raises
    ------
    HarflowError
        If `check_writable` does.
    """
    check_writable(directory, files)
    with ExitStack() as locks:
        with ExitStack() as temporaries:
            checksums = {}
            for name, write_file in files.items():
                temporary = temporaries.enter_context(write_atomically(directory / name))
                write_file(temporary)
                checksums[name] = [hash_file(temporary)]
            locks.enter_context(lock_directory(directory))
            check_writable(directory, files)
            replaced = [
                n for n in dict.fromkeys([*files, *outdated]) if _is_replaceable(directory / n)
            ]
            if inputs is not None:
                _move_other_runs(directory, replaced, set(inputs))
            record = _update_record(read_record(directory / RECORD), replaced, checksums, inputs)
            # The previous checksums stay valid until the renaming, in case of an interruption.
            existing = [name for name in replaced if (directory / name).exists()]
            previous = {n: [*record.get(n, ()), hash_file(directory / n)] for n in existing}
            write_json(directory / RECORD, record | previous)
        for name in set(existing) - set(files):
            (directory / name).unlink()
        write_json(directory / RECORD, record)


def _update_record(
    record: dict[str, Any],
    replaced: list[str],
    checksums: dict[str, list[str]],
    inputs: Collection[str] | None,
) -> dict[str, Any]:
    """Return `record` without the `replaced` files, and with those of a new run."""
    removed = {*replaced, *checksums}
    runs = [run | {"files": sorted(set(run["files"]) - removed)} for run in _read_runs(record)]
    runs += [] if inputs is None else [{"files": sorted(checksums), "inputs": sorted(inputs)}]
    record = {name: record[name] for name in record if name not in removed} | checksums
    return record | {RUNS_KEY: [run for run in runs if run["files"]]}


def _move_other_runs(directory: Path, names: list[str], inputs: set[str]) -> None:
    """Move those of `names` that were computed from other or unknown inputs to a subdirectory."""
    recorded = read_inputs(directory)
    names = [name for name in names if name not in recorded or not recorded[name] <= inputs]
    if not names:
        return
    candidates = (directory / ARCHIVE / str(number) for number in count(1))
    archive = next(path for path in candidates if not path.exists(follow_symlinks=False))
    archive.mkdir(parents=True)
    for name in names:
        (directory / name).rename(archive / name)
    logging.getLogger(__name__).warning("Moved the results of an earlier run to %s", archive)
