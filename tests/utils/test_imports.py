"""The memoized analysis of a module always describes its present source."""

import pytest

from harflow.utils import imports


@pytest.mark.parametrize("damage", [lambda text: text, lambda text: text[:-9], lambda text: "[]"])
def test_a_stale_or_damaged_memo_is_ignored(tmp_path, damage):
    path = tmp_path / "module.py"
    (tmp_path / "__pycache__").mkdir()

    def parse_source(source):
        path.write_text(source)
        imports._load_syntax.cache_clear()  # As in a new process.
        return imports.parse_module(path, tmp_path)

    first = parse_source("import json\n")
    (memo,) = tmp_path.glob("__pycache__/*.json")
    memo.write_text(damage(memo.read_text()))
    assert parse_source("import json\n") == first
    assert parse_source('"""A docstring."""\nimport json\n') == first
    edited = parse_source("import math\n")
    assert edited.imports == ["math"] and edited.checksum != first.checksum
