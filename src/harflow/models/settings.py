"""Settings as annotated class attributes, behind scikit-learn's `get_params` and `set_params`.

Importing `sklearn.base` would more than double the run time of `harflow predict` with `kernel`.
"""

import inspect
from annotationlib import Format, get_annotations
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields, make_dataclass
from typing import Any, Self

from harflow.core import HarflowError
from harflow.utils.settings import Section, validate_settings


class Configurable:
    """Base class whose subclasses' annotated attributes are keyword arguments of the constructor.

    As in scikit-learn, an attribute whose name ends in an underscore is learned, not a setting.
    """

    def __init_subclass__(cls) -> None:
        inherited = getattr(cls, "__dataclass_fields__", {})
        overridden = {name: inherited[name].type for name in vars(cls) if name in inherited}
        annotations = overridden | get_annotations(cls, format=Format.FORWARDREF)
        cls.__annotations__ = {name: hint for name, hint in annotations.items() if name[-1] != "_"}
        if cls.__annotations__:
            dataclass(cls, kw_only=True, eq=False, repr=False)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings by name. `deep` is part of scikit-learn's protocol, and unused."""
        return {name: getattr(self, name) for name in get_defaults(type(self))}

    def set_params(self, **settings: Any) -> Self:
        """Change settings, as in `model.set_params(mirror="never")`.

        Raises
        ------
        HarflowError
            If a keyword is not a setting of this class.
        """
        defaults = get_defaults(type(self))
        if invalid := sorted(set(settings) - set(defaults)):
            name = type(self).__name__
            raise HarflowError(f"{name} has no setting {invalid[0]}, only {', '.join(defaults)}")
        vars(self).update(settings)
        return self

    def __repr__(self) -> str:
        defaults, settings = get_defaults(type(self)), self.get_params()
        changed = [f"{k}={v!r}" for k, v in settings.items() if repr(v) != repr(defaults[k])]
        return f"{type(self).__name__}({', '.join(changed)})"


def get_defaults(model_class: type) -> dict[str, Any]:
    """Return the default of each constructor argument, following `**kwargs` to parent classes."""
    defaults: dict[str, Any] = {}
    for parent in reversed(model_class.__mro__[:-1]):
        constructor = parent.__init__  # type: ignore[misc]
        signature = inspect.signature(constructor, annotation_format=Format.FORWARDREF)
        parameters = signature.parameters.values()
        named = [p for p in parameters if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)]
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            defaults.clear()  # This constructor forwards no argument to its parents.
        defaults |= {parameter.name: parameter.default for parameter in named[1:]}
    return defaults


def get_builtin_class(model: Configurable) -> type:
    """Return the class of `model` or, for a user's subclass, its nearest base in harflow."""
    return next(cls for cls in type(model).__mro__ if cls.__module__.startswith("harflow."))


def check_settings(model: Configurable) -> None:
    """Raise `HarflowError` if a built-in setting is out of range. A subclass's are not checked."""
    section = build_section([get_builtin_class(model)])
    values = {setting.name: getattr(model, setting.name) for setting in fields(section)}
    validate_settings(section, values, type(model).__name__)


def build_section(model_classes: Iterable[type], excluded: Collection[str] = ()) -> type:
    """Return a dataclass of the classes' settings but `excluded`, with types and defaults."""
    members = {}
    for model_class in model_classes:
        for setting in fields(model_class):
            if setting.name not in excluded:
                default = field(default=setting.default, default_factory=setting.default_factory)
                members[setting.name] = setting.name, setting.type, default
    return make_dataclass("Settings", members.values(), bases=(Section,), kw_only=True)
