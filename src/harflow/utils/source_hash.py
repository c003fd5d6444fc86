"""The hash of the code behind a result: its modules' syntax trees and its libraries' versions.

Modules are named without the prefix `harflow.`. Comments, docstrings and formatting do not count.
"""

import sys
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from pathlib import Path

from harflow import STARTED
from harflow.utils.filesystem import hash_file, hash_json
from harflow.utils.imports import parse_module

PACKAGE = Path(__file__).parents[1]
IGNORED_MODULES = {"core.errors", "models.registry", "utils.cache", "utils.devices"}
"""Modules that affect no result, or whose effect a job's settings and named modules cover."""
IGNORED_MODULES |= {"utils.imports", "utils.settings", "utils.source_hash", "utils.startup"}
IGNORED_MODULES |= {"datasets.download", "datasets.pinned", "datasets.registry"}
IGNORED_LIBRARIES = {"annotated_types", "filelock", "joblib", "tqdm"}
"""Libraries that compute nothing. The version of any other library enters the hash."""
IGNORED_LIBRARIES |= {"huggingface_hub", "pooch", "requests"}
DISTRIBUTIONS = {
    "cv2": "opencv-python-headless",
    "sklearn": "scikit-learn",
    "PIL": "pillow",
    "ruamel": "ruamel.yaml",
}
"""Distribution names by import name, which avoid the slow `packages_distributions`."""


@cache
def get_library_version(library: str) -> str:
    """Return the version of the library with this import name; "" if it is not installed."""
    try:
        return version(DISTRIBUTIONS.get(library, library))
    except PackageNotFoundError:
        return " ".join(version(name) for name in packages_distributions().get(library, ()))


@cache
def _locate_module(package: Path, module: str) -> Path:
    path = package.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def hash_module_file(path: Path) -> str:
    """Hash the code of harflow's module at `path` and its resource files, but not its imports."""
    syntax = parse_module(path, PACKAGE)
    resources = [path.with_name(name) for name in syntax.resources]
    paths = [file for resource in resources for file in (resource, *sorted(resource.rglob("*")))]
    return hash_json([syntax.checksum, [hash_file(file) for file in paths if file.is_file()]])


def list_imports(module: str) -> tuple[set[str], set[str]]:
    """Return harflow's modules and the libraries that `module` imports, inside functions too."""
    names = parse_module(_locate_module(PACKAGE, module), PACKAGE).imports
    internal = {name.removeprefix("harflow.") for name in names if name.startswith("harflow.")}
    modules = {n for n in internal if n.islower() and _locate_module(PACKAGE, n).is_file()}
    libraries = {name.partition(".")[0] for name in names} - {"harflow"} - sys.stdlib_module_names
    return modules, libraries


@cache
def scan_module(module: str) -> tuple[str, set[str], set[str]]:
    """Return the hash of `module`, and its imported modules and libraries that affect results."""
    modules, libraries = list_imports(module)
    checksum = hash_module_file(_locate_module(PACKAGE, module))
    return checksum, modules - IGNORED_MODULES, libraries - IGNORED_LIBRARIES


@cache
def list_dependencies(modules: tuple[str, ...]) -> tuple[str, ...]:
    """Return `modules`, followed by the modules that they import, transitively."""
    dependencies = list(modules)
    for module in dependencies:
        dependencies += sorted(scan_module(module)[1].difference(dependencies))
    return tuple(dependencies)


def list_libraries(modules: tuple[str, ...]) -> list[str]:
    """Return the libraries that `modules` may import, transitively."""
    return sorted(set().union(*(scan_module(module)[2] for module in list_dependencies(modules))))


@cache
def hash_source(modules: tuple[str, ...]) -> str:
    """Hash the code of `modules` and their dependencies, and the versions of their libraries."""
    checksums = {module: scan_module(module)[0] for module in list_dependencies(modules)}
    versions = {library: get_library_version(library) for library in list_libraries(modules)}
    return hash_json([checksums, versions])


def is_source_modified(modules: tuple[str, ...]) -> bool:
    """Return whether this process may be running other code than `hash_source(modules)` covers."""
    paths = (_locate_module(PACKAGE, module) for module in list_dependencies(modules))
    return any(path.stat().st_ctime > STARTED for path in paths)
