"""Match the names in an annotation file with a recording, by its files, subject and table cells."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePosixPath
from urllib.parse import unquote

from harflow.io.tables.cells import normalize_spelling, normalize_text, split_name_and_unit

MAX_LISTED_NAMES = 12
"""Maximum number of names in a message."""


@dataclass(frozen=True)
class RecordingIdentity:
    """What a row of the table of recordings says about the recording that it lists."""

    files: Sequence[str]
    subject: str = ""
    cells: Mapping[str, str] = field(default_factory=dict)
    """The row's other non-empty cells, by normalized title."""

    def __str__(self) -> str:
        name = PurePosixPath(self.files[0]).name
        return f"{name} (subject {self.subject!r})" if self.subject else name

    def score_file_name(self, media_name: str) -> int:
        """Score `files` as trackers' outputs for `media_name`: 0 for no match, more if longer."""
        path, stem, pattern = _parse_media_name(media_name)
        paths = map(_normalize_path, self.files)
        matches = [
            file for file in paths if stem and stem in file.name and re.search(pattern, file.name)
        ]
        if not matches:
            return 0
        return 2 * len(stem) + any(file.parent.name == path.parent.name for file in matches)

    def is_named(self, name: str) -> bool:
        """Return whether `name` is this recording's subject, or matches one of its files."""
        return bool(self.score_file_name(name) or find_equal_names(self.subject, [name]))

    def match_values(self, title: str, values: Sequence[str], is_subject: bool) -> list[str]:
        """Return the `values` of the column `title` that denote this recording.

        The strongest evidence decides: the row's cell under the same title, the subject,
        the file's name, and then words of that name, such as `2` in `ana_trial2`.
        """
        name = split_name_and_unit(title)[0]
        if name in self.cells:
            return find_equal_names(self.cells[name], values)
        # Session 1 is not subject 1, but a session named `ana` is that subject's.
        is_comparable = is_subject or not self.subject.isdecimal()
        if is_comparable and (matches := find_equal_names(self.subject, values)):
            return matches
        scores = {value: self.score_file_name(value) for value in values}
        if (best := max(scores.values(), default=0)) and not all(map(str.isdecimal, values)):
            return [value for value in values if scores[value] == best]
        return self._match_words(name, values, is_subject)

    def _match_words(self, title: str, values: Sequence[str], is_subject: bool) -> list[str]:
        """Match `values` with the words of the file's name, or else of its directory's name."""
        path = _normalize_path(self.files[0])
        for text in (_parse_media_name(path.name.partition("dlc")[0])[1], path.parent.name):
            words, subject = _split_words(text), _split_words(self.subject)
            if self.subject and not is_subject:
                words = words.replace(subject, " ", 1)
            prefixes = [f" {title[:length]}" for length in range(len(title), 0, -1)]
            for prefix in (*prefixes, ""):
                matches = [v for v in values if v and prefix + _split_words(v) in words]
                # Of several numbers in a name, none is known to be this column's.
                is_bare_number = not prefix and any(map(str.isdecimal, matches))
                if matches and not (is_bare_number and len(re.findall("[0-9]+", words)) > 1):
                    return matches
        return []


def find_equal_names(name: str, candidates: Iterable[str]) -> list[str]:
    """Return the `candidates` equal to `name`; if there are none, ignore case and leading zeros."""
    names = list(candidates) if name else []
    if name in names:
        return [name]
    key = normalize_spelling(name).casefold()
    return [other for other in names if normalize_spelling(other).casefold() == key]


def format_names(names: Iterable[str]) -> str:
    """Return the first `MAX_LISTED_NAMES` of `names`, quoted and separated by commas."""
    quoted = [repr(name) for name in names]
    excess = len(quoted) - MAX_LISTED_NAMES
    return ", ".join(quoted[:MAX_LISTED_NAMES]) + (f" and {excess} more" if excess > 0 else "")


def _split_words(text: str) -> str:
    """Return the words and numbers of `text` between spaces: `Ana_S02` gives ` ana s 2 `."""
    words = re.findall(r"[0-9]+|[^\W\d_]+", text.casefold()) or [text]
    return f" {' '.join(word.lstrip('0') or '0' for word in words)} "


@lru_cache(2**14)
def _parse_media_name(name: str) -> tuple[PurePosixPath, str, str]:
    """Return the normalized path, its stem, and a pattern for the files derived from it."""
    path = _normalize_path(name)
    stem = re.sub(r"\.[a-z][a-z0-9]{1,4}$", "", path.name)
    # `take1` matches `take1DLC_resnet.h5` and `labels.000_take1.analysis.h5`, but not `take10`.
    return path, stem, rf"(^|\.[0-9]{{3}}_){re.escape(stem)}(dlc|[._\- ](?![0-9])|$)"


@lru_cache(2**14)
def _normalize_path(name: str) -> PurePosixPath:
    return PurePosixPath(normalize_text(unquote(name)).replace("\\", "/").casefold())
