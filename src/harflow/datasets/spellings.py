"""Detection of one subject or label under several spellings, which would leak across splits."""

from collections.abc import Callable, Iterable

from harflow.io.tables.cells import normalize_spelling


def group_spellings(
    names: Iterable[str], normalize: Callable[[str], str] = normalize_spelling
) -> list[list[str]]:
    """Group the distinct names that are equal after normalization, such as `01` and `1`.

    Parameters
    ----------
    names
        Subjects or labels; duplicates are ignored.
    normalize
        Maps a name to the key under which names are compared.

    Returns
    -------
    list of list of str
        The groups of two or more names. Groups and their names are in order of first occurrence.
    """
    groups: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        groups.setdefault(normalize(name), []).append(name)
    return [group for group in groups.values() if len(group) > 1]


def format_spelling_error(column: str, name: str, first_name: str, location: str = "") -> str:
    """Return the error message for two names of one group of `group_spellings`.

    Parameters
    ----------
    column
        "subject" or "label".
    name, first_name
        The conflicting spelling, and the spelling that occurred first.
    location
        Where `first_name` occurred, such as "row 2"; empty if unknown.
    """
    suffix = f" in {location}" if location else ""
    return f"the {column} {name!r} is {first_name!r}{suffix}; spell it one way, or name them apart"
