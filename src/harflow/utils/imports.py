"""Static analysis of a module's source. It needs only the standard library."""

import ast
import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source, resolve_name
from pathlib import Path
from typing import NamedTuple

_ANALYZER = hashlib.sha256(Path(__file__).read_bytes()).digest()


class ModuleSyntax(NamedTuple):
    """The result of `parse_module`."""

    checksum: str
    """The SHA-256 of the syntax tree, without comments, docstrings and formatting."""
    imports: list[str]
    """The absolute names that it imports, inside functions too."""
    resources: list[str]
    """Each `NAME` of `Path(__file__).with_name("NAME")`: a file or a directory."""


def parse_module(path: Path, root: Path) -> ModuleSyntax:
    """Analyze the module at `path`, of the package whose directory is `root`."""
    package = ".".join(path.parent.relative_to(root.parent).parts)
    memo_path = Path(cache_from_source(str(path))).with_suffix(".syntax.json")
    return _load_syntax(path.read_bytes(), package, memo_path)


@cache
def _load_syntax(source: bytes, package: str, memo_path: Path) -> ModuleSyntax:
    """Memoize `_parse_source` beside the bytecode: parsing takes a fifth of a short command."""
    key = hashlib.sha256(_ANALYZER + package.encode() + source).hexdigest()
    with suppress(OSError, ValueError, KeyError, TypeError):  # A missing, stale or torn memo.
        return ModuleSyntax(*json.loads(memo_path.read_bytes())[key])
    syntax = _parse_source(source, package)
    with suppress(OSError):  # A read-only installation.
        memo_path.write_text(json.dumps({key: syntax}))
    return syntax


def _parse_source(source: bytes, package: str) -> ModuleSyntax:
    tree = ast.parse(source)
    imports: list[str] = []
    resources: list[str] = []
    for node in _strip_docstrings(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            imports += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]

    def encode_node(node: object) -> object:
        match node:
            case ast.Call(ast.Attribute(ast.Call(args=[ast.Name("__file__")]), "with_name")):
                resources.extend(str(a.value) for a in node.args if isinstance(a, ast.Constant))
        if isinstance(node, ast.AST):
            return [type(node).__name__, *[getattr(node, field) for field in node._fields]]
        return [repr(node)]  # Bytes, complex numbers and the ellipsis.

    # The JSON encoder traverses the tree in C, which is faster than `ast.dump` and `ast.walk`.
    serialized = json.dumps(tree, default=encode_node, check_circular=False)
    return ModuleSyntax(hashlib.sha256(serialized.encode()).hexdigest(), imports, resources)


def _strip_docstrings(node: ast.AST) -> Iterator[ast.AST]:
    """Delete the statements under `node` that are only a literal, and yield the others."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        block = getattr(node, field, [])
        for child in list(block):
            if isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant):
                block.remove(child)
            else:
                yield child
                yield from _strip_docstrings(child)
