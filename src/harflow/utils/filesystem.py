"""Reading and writing bytes, text, arrays, JSON and YAML; checksums; atomic writes."""

import hashlib
import json
import math
import re
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from harflow.core import HarflowError

if TYPE_CHECKING:
    import numpy as np


TEMPORARY_NAME = re.compile(r"\.draft-[0-9a-f]{32}(\.\w+)?")
"""The names of the temporary files of `write_atomically`."""
_OPEN_TEMPORARIES: set[Path] = set()


def hash_file(path: Path) -> str:
    """Return the SHA-256 of the file at `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_file_id(path: Path) -> tuple[int, int] | Path:
    """Return a value that is equal for all links to a file and all spellings of its `path`."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def hash_json(value: object) -> str:
    """Return a 16-digit hash of a JSON-serializable `value`."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def hash_arrays(header: object, arrays: dict[str, np.ndarray]) -> str:
    """Return the SHA-256 of named `arrays` and a JSON-serializable `header`."""
    hasher = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        hasher.update(f"{name}{array.dtype.str}{array.shape}".encode())
        hasher.update(array.ravel().data)
    return hasher.hexdigest()


def write_arrays(
    path: Path, arrays: dict[str, np.ndarray], metadata: dict[str, str] | None = None
) -> None:
    """Write `arrays` and string `metadata` to `path` as safetensors, atomically."""
    import numpy as np
    from safetensors.numpy import save

    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with write_atomically(path) as temporary:
        temporary.write_bytes(save(contiguous, metadata))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Return the arrays of the safetensors file at `path`, sorted by name."""
    from safetensors.numpy import load_file

    return dict(sorted(load_file(path).items()))


ENCODINGS = ("utf_8", "utf_16", "cp1252")
"""The encodings that editors and Excel write, in order of preference."""
NOT_TEXT = "not text in UTF-8, UTF-16 or Windows-1252; save it again as UTF-8"
TEXT_SAMPLE = 2**22
"""The number of leading bytes from which a file's encoding is detected."""
MAX_TEXT = 64 * 2**20
"""The size limit, in bytes, of a text file that is read into memory."""


def detect_encoding(path: Path) -> str:
    """Return the one of `ENCODINGS` that a user's text file has, or raise `HarflowError`."""
    with path.open("rb") as file:
        sample = file.read(min(path.stat().st_size, TEXT_SAMPLE))
    if len(sample) == TEXT_SAMPLE:  # Cut the sample at a character boundary.
        sample = sample[: max(sample.rfind(b"00"), 0) // 2 * 2 or TEXT_SAMPLE]
    if not (encodings := _find_encodings(sample)):
        raise HarflowError(f"{path}: {NOT_TEXT}")
    return encodings[0].replace("utf_8", "utf_8_sig")


@lru_cache(maxsize=1)  # A table is opened several times in a row.
def _find_encodings(sample: bytes) -> list[str]:
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=list(ENCODINGS), threshold=math.inf)
    return [e for e in ENCODINGS if any(e in match.could_be_from_charset for match in matches)]


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a user's text file for reading. Decoding and OS errors become `HarflowError`."""
    try:
        with path.open(encoding=detect_encoding(path)) as file:
            yield file
    except UnicodeError:
        raise HarflowError(f"{path}: {NOT_TEXT}") from None
    except OSError as error:
        raise HarflowError(f"{path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    """Return the content of a user's text file of at most `MAX_TEXT` bytes."""
    check_file_size(path, MAX_TEXT)
    with open_text(path) as file:
        return file.read()


def check_file_size(path: Path, max_bytes: int) -> None:
    """Raise `HarflowError` if the file at `path` exceeds `max_bytes`."""
    if path.is_file() and (size := path.stat().st_size) > max_bytes:
        limit = f"the limit for such a file is {max_bytes / 2**20:,.0f} MB"
        raise HarflowError(f"{path}: {size / 2**20:,.0f} MB, and {limit}")


def read_yaml(path: Path, *, text_only: bool = False) -> Any:
    """Parse a file as YAML 1.2, as DVC does. With `text_only`, `01` and `no` stay strings."""
    return parse_yaml(read_text(path), str(path), text_only=text_only)


def parse_yaml(text: str, path: str, *, text_only: bool = False) -> Any:
    """Parse `text` as `read_yaml` does. `path` names its source in error messages."""
    from ruamel.yaml import YAML, YAMLError

    text = text.replace("\N{NO-BREAK SPACE}", " ")  # As pasted from a web page.
    try:
        return YAML(typ="base" if text_only else "safe", pure=True).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        location = f", line {mark.line + 1}" if mark else ""
        problem = " ".join(str(getattr(error, "problem", error)).split())
        raise HarflowError(f"{path}{location}: not valid YAML: {problem}") from None
    except RecursionError:
        raise HarflowError(f"{path}: nested too deeply") from None


def read_json(path: Path) -> Any:
    """Parse a JSON file that harflow wrote."""
    return json.loads(path.read_bytes())


def read_record(path: Path) -> dict[str, Any]:
    """Return the JSON object in a bookkeeping file; `{}` if it is missing or corrupt."""
    try:
        record = read_json(path)
    except OSError, ValueError:
        return {}
    return record if isinstance(record, dict) else {}


def write_json(path: Path, value: object) -> None:
    """Write `value` to `path` as indented JSON, atomically."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` as UTF-8, atomically."""
    with write_atomically(path) as temporary:
        temporary.write_bytes(text.encode())


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".draft-{uuid.uuid4().hex}{path.suffix}")
    _OPEN_TEMPORARIES.add(absolute := temporary.absolute())
    try:
        yield temporary
        temporary.replace(path)
    finally:
        remove_path(temporary)
        _OPEN_TEMPORARIES.discard(absolute)


@contextmanager
def clean_up_on_termination() -> Iterator[None]:
    """Make SIGTERM and SIGHUP delete the temporary files of `write_atomically` first.

    The process still ends at once: an exception would wait for the running worker threads.
    """

    def handle_signal(number: int, frame: object) -> None:
        for path in _OPEN_TEMPORARIES.copy():
            with suppress(OSError):
                remove_path(path)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [n for n in signal.Signals if is_main_thread and n.name in ("SIGTERM", "SIGHUP")]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, handle_signal)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def copy_file(source: Path, target: Path) -> None:
    """Copy the content of `source` to `target`, atomically."""
    with write_atomically(target) as temporary:
        shutil.copyfile(source, temporary)


def remove_path(path: Path) -> None:
    """Delete the file, symbolic link or directory tree at `path`, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def get_natural_key(name: object) -> tuple[list[int | str], str]:
    """Return a sort key for `name` that puts `RGB_10` after `RGB_9`."""
    parts = re.split(r"([0-9]+)", str(name).casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], str(name)
