"""The types and ranges of settings, and their validation. Each model declares its own."""

from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le, Lt

from harflow.core import HarflowError

Count = Annotated[int, Ge(1), Le(100_000)]
Positive = Annotated[float, Gt(0), Le(1e6)]
Rate = Annotated[float, Gt(0), Le(1)]
Fraction = Annotated[float, Ge(0), Lt(1)]
Seed = Annotated[int, Ge(0), Lt(2**32)]
Pixels = Annotated[int, Ge(1), Le(480)]
Device = Literal["auto", "cpu", "cuda"]
Explain = Literal["none", "quick", "full"]
Mirror = Literal["auto", "always", "never"]


class Section:
    """Base of the dataclasses that `validate_settings` builds. Unknown keys are errors."""

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012


def validate_settings[T](section: type[T], data: object, source: str) -> T:
    """Build the dataclass `section` from plain `data`.

    Raises
    ------
    HarflowError
        With one line for each invalid key, starting with `source`.
    """
    import json

    from pydantic import TypeAdapter, ValidationError

    def to_json_value(value: Any) -> object:
        return value.item() if hasattr(value, "item") else str(value)

    try:  # Strict, so that `true` is no number; as JSON, so that a mapping is a section.
        return TypeAdapter(section).validate_json(
            json.dumps(data, default=to_json_value), strict=True
        )
    except ValidationError as error:
        lines = []
        for detail in error.errors():
            key = ".".join(part for part in detail["loc"] if isinstance(part, str))
            is_extra = detail["type"] in ("unexpected_keyword_argument", "extra_forbidden")
            message = detail["msg"].replace("an object", "a section").replace("array", "list")
            problem = "unknown key" if is_extra else f"{message.lower()}, not {detail['input']!r}"
            lines.append(": ".join(filter(None, (source, key, problem))))
        raise HarflowError("\n".join(lines)) from None
