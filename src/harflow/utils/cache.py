"""The per-user cache of stage results, shared by every interface and process.

Entries are written atomically and carry a checksum. The cache only saves time: an entry that cannot
be read or written counts as a miss.
"""

import logging
import os
import re
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path
from safetensors import SafetensorError, safe_open

from harflow.core import Arrays, HarflowError
from harflow.utils.filesystem import TEMPORARY_NAME, hash_arrays, write_arrays

DEFAULT_CAPACITY_GB = 5.0
ENTRY_NAME = re.compile(r"\w+\.[0-9a-f]{16}\.safetensors")
EVICTIONS_PER_FILL = 50
"""The mean number of evictions while as many bytes are written as the cache holds."""


def get_directory() -> Path:
    """Return `HARFLOW_CACHE`, or the cache directory of the platform."""
    configured = os.environ.get("HARFLOW_CACHE")
    return (
        Path(configured).expanduser() if configured else user_cache_path("harflow", appauthor=False)
    )


def get_capacity() -> float:
    """Return `HARFLOW_CACHE_GB` in bytes. 0 disables the cache."""
    configured = os.environ.get("HARFLOW_CACHE_GB", "").strip() or str(DEFAULT_CAPACITY_GB)
    if not re.fullmatch(r"\d+(\.\d+)?", configured):
        raise HarflowError(
            f"HARFLOW_CACHE_GB must be a number such as 0 or 2.5, not {configured!r}"
        )
    return float(configured) * 1e9


def get_entry_path(name: str, key: str) -> Path:
    """Return the file of the entry with this stage `name` and hexadecimal `key`."""
    return get_directory() / key[0] / f"{name}.{key}.safetensors"


def read_entry(name: str, key: str) -> Arrays | None:
    """Return the arrays stored under `name` and `key`; None if absent or corrupt."""
    path = get_entry_path(name, key)
    if not get_capacity():
        return None
    try:
        with safe_open(path, "numpy") as file:
            expected = (file.metadata() or {}).get("sha256")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except OSError, SafetensorError, TypeError, ValueError:
        return None
    if expected != hash_arrays(key, arrays):
        return None
    with suppress(OSError):
        os.utime(path)  # Marks it as recently used.
    return arrays


def write_entry(name: str, key: str, arrays: Arrays) -> None:
    """Store `arrays` under `name` and `key`, and occasionally evict other entries."""
    path, size = get_entry_path(name, key), sum(array.nbytes for array in arrays.values())
    if size >= get_capacity():
        return
    try:
        for directory in (get_directory(), path.parent):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_arrays(path, arrays, {"sha256": hash_arrays(key, arrays)})
        # The key serves as a random number, so that processes need no shared byte counter.
        if int(key, 16) / 16 ** len(key) < EVICTIONS_PER_FILL * size / get_capacity():
            _evict_entries()
    except OSError as error:
        _warn_once(f"warning: {format_error(error)}. Until then, results are not cached")


def format_error(error: OSError) -> str:
    """Return a message that names the cache as the cause of `error`, and how to move it."""
    return (
        f"the cache {get_directory()} cannot be written ({error.strerror or error}); free some "
        "space, or set HARFLOW_CACHE to a writable directory"
    )


@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def _evict_entries() -> None:
    """Delete the least recently used entries until the rest fit, and stale temporary files."""
    entries = []
    for path in get_directory().glob("[0-9a-f]/*"):
        with suppress(OSError):  # Another process may be evicting too.
            status = path.stat()
            if ENTRY_NAME.fullmatch(path.name):
                entries.append((status.st_mtime, status.st_size, path))
            elif TEMPORARY_NAME.fullmatch(path.name) and status.st_mtime < time.time() - 3600:
                path.unlink()
    free_bytes = get_capacity() * (1 - 2 / EVICTIONS_PER_FILL)
    for _, size, path in sorted(entries, reverse=True):
        free_bytes -= size
        if free_bytes < 0:
            path.unlink(missing_ok=True)
