"""Errors in the input or the settings, which are shown without a traceback."""

from collections.abc import Sequence


class HarflowError(ValueError):
    """Bad input or settings. The message names the cause."""


class UnavailableError(HarflowError):
    """A data set or pretrained weights could not be obtained."""

    def __init__(self, message: str, *, transient: bool = False) -> None:
        super().__init__(message)
        self.transient = transient
        """Whether a retry may succeed, as after a network error."""


class EmptyClipError(HarflowError):
    """No person is detected in a clip. Training stops, and `predict` answers `(none)`."""


class BadSourceError(HarflowError):
    """One download location failed; the next one may succeed."""


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or plural: "1 clip", "2 clips"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def raise_problems(problems: Sequence[str]) -> None:
    """Raise one `HarflowError` that lists all `problems`, if there are any."""
    if len(problems) == 1:
        raise HarflowError(problems[0])
    if problems:
        raise HarflowError("\n  ".join([f"{len(problems)} problems:", *problems]))
