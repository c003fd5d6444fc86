"""The settings and library versions that are needed to reproduce a result."""

from typing import Any

from harflow import __version__
from harflow.models.base import Estimator, get_active_settings
from harflow.utils import source_hash

LIBRARIES = {
    "numpy": "NumPy",
    "scipy": "SciPy",
    "sklearn": "scikit-learn",
    "torch": "PyTorch",
}
"""Display names, by module. A library is reported if the model's code imports it."""


def describe_setup(model: Estimator) -> dict[str, Any]:
    """Return the `settings` and `versions` of `Result.details` for `model`.

    Settings that are not scalars, which a user's model may have, are converted to text.
    """
    settings = {
        name: value if type(value) in (bool, int, float, str) else str(value)
        for name, value in get_active_settings(model).items()
        if name != "device"
    }
    origin = next(c.__module__ for c in type(model).__mro__ if c.__module__.startswith("harflow."))
    modules = source_hash.list_dependencies((origin.removeprefix("harflow."),))
    imported = {library for module in modules for library in source_hash.scan_module(module)[2]}
    libraries = {key: name for key, name in LIBRARIES.items() if key in imported}
    if "networks" in settings:  # Imports do not tell: every model with a pose stage has this one.
        libraries["ai_edge_litert"] = "LiteRT"
    versions = {name: source_hash.get_library_version(key) for key, name in libraries.items()}
    return {"settings": settings, "versions": {"harflow": __version__} | versions}
