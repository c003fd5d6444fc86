"""Parse JSON and XML from other tools, with limits on size and nesting depth."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from harflow.core import HarflowError
from harflow.utils.filesystem import MAX_TEXT, check_file_size

MAX_DEPTH = 50
"""Maximum nesting depth of a document."""
_DEPTH_ERROR = f"nested more than {MAX_DEPTH} deep"


def parse_json(
    content: str | bytes, object_hook: Callable[[dict[str, Any]], Any] | None = None
) -> Any:
    """Parse `content`; raise `HarflowError` if it is invalid or nested beyond `MAX_DEPTH`.

    `object_hook` replaces each JSON object as soon as it is parsed, as in `json.loads`.
    """
    try:
        document = json.loads(content, object_hook=object_hook)
    except HarflowError:
        raise
    except RecursionError:
        raise HarflowError(_DEPTH_ERROR) from None
    except ValueError as error:
        raise HarflowError(f"not valid JSON: {error}") from None
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        nested = [value for value in level if isinstance(value, dict | list)]
        if not nested:
            return document
        level = [item for v in nested for item in (v.values() if isinstance(v, dict) else v)]
    raise HarflowError(_DEPTH_ERROR)


class _LimitedTreeBuilder(ElementTree.TreeBuilder):
    """Rejects deep nesting, and entities, which can expand without bound."""

    depth = 0

    def start(self, tag: str, attrs: dict[str, str], /) -> ElementTree.Element:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise HarflowError(_DEPTH_ERROR)
        return super().start(tag, attrs)

    def end(self, tag: str, /) -> ElementTree.Element:
        self.depth -= 1
        return super().end(tag)

    def doctype(self, *_: object) -> None:
        raise HarflowError("XML with a DOCTYPE or entities is not read")


def read_xml(path: Path) -> ElementTree.Element:
    """Return the root element of the XML file `path`.

    Raises
    ------
    HarflowError
        If the file is invalid, has a DOCTYPE, or exceeds `MAX_TEXT` or `MAX_DEPTH`.
    """
    check_file_size(path, MAX_TEXT)
    parser = ElementTree.XMLParser(target=_LimitedTreeBuilder())
    try:
        return ElementTree.parse(path, parser).getroot()
    except HarflowError:
        raise
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise HarflowError(f"not valid XML: {error}") from None
