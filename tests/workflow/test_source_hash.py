"""Which edits change the code hash in the keys of jobs and of cache entries."""

import pytest

from harflow.utils import source_hash

SOURCE = '''"""Module."""
DATA = Path(__file__).with_name("data")
"""Attribute."""
def scale(x):
    """Function."""
    return x * 2, "unit", b"a"  # Comment.
'''


@pytest.fixture
def module_path(tmp_path, monkeypatch):
    monkeypatch.setattr(source_hash, "PACKAGE", tmp_path)
    (tmp_path / "module.py").write_text(SOURCE)
    return tmp_path / "module.py"


@pytest.mark.parametrize(
    ("old", "new", "is_equal"),
    [
        ("Module.", "Edited.", True),
        ('"""Attribute."""', "", True),
        ("Function.", "Edited.\n\n    Twice.", True),
        ("Comment.", "Edited.", True),
        ("x * 2", "(\n x*2\n)", True),
        ('"unit"', "'unit'", True),
        ("x * 2", "x * 2.0", False),
        ("x * 2", "x + 2", False),
        ('"unit"', '"other"', False),
        ('b"a"', "\"b'a'\"", False),
    ],
)
def test_only_code_changes_the_hash(module_path, old, new, is_equal):
    before = source_hash.hash_module_file(module_path)
    module_path.write_text(SOURCE.replace(old, new))
    assert (source_hash.hash_module_file(module_path) == before) == is_equal


def test_the_files_of_a_resource_directory_change_the_hash(module_path):
    before = source_hash.hash_module_file(module_path)
    module_path.with_name("data").mkdir()
    (module_path.with_name("data") / "page.css").write_text("a")
    assert source_hash.hash_module_file(module_path) != before
