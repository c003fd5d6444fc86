"""Stages: functions of one clip that learn nothing, and whose results are cached.

A stage is declared once, beside its function. A model's features, the workflow's jobs and every
cache key follow from that declaration.
"""

import inspect
import sys
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Literal, cast

import numpy as np

from harflow.core import KINDS, Arrays, Clip, HarflowError, Kind
from harflow.datasets.source import Source
from harflow.utils import cache, source_hash
from harflow.utils.arrays import select_rows
from harflow.utils.content_hash import hash_clip
from harflow.utils.devices import resolve_device
from harflow.utils.filesystem import hash_json

ClipPart = Literal["video", "skeleton", "id", "individual"]
"""A clip's `Video` or frames, its `Tracks` in the model's layout, or one of `TEXT_FIELDS`."""
TEXT_FIELDS = ("id", "individual")
Storage = Literal["cache", "store", "published"]
Settings = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Stage:
    """A feature extractor. `stage` creates one, and documents its fields."""

    function: Callable[..., Arrays]
    inputs: tuple[Stage | ClipPart, ...]
    rule: str
    keep: Storage
    sources: Mapping[str, Callable[[str, str], Source]] = field(default_factory=dict)
    batch: int = 1

    def __call__(self, *inputs: Any, **settings: Any) -> Arrays:
        """Call the function on one clip's `inputs`, bypassing the cache."""
        return self.compute_batch([inputs], settings)[0]

    def __repr__(self) -> str:
        return f"Stage({self.name})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle a built-in stage by reference, as a function is, so that it keeps its identity."""
        module = self.function.__module__
        if self.in_package and getattr(sys.modules[module], self.name, None) is self:
            return resolve_name, (f"{module}:{self.name}",)
        return super().__reduce_ex__(protocol)

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def module(self) -> str:
        return self.function.__module__.removeprefix("harflow.")

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The settings that the function itself reads, with their defaults."""
        signature = inspect.signature(self.function, annotation_format=Format.FORWARDREF)
        return {
            p.name: p.default for p in signature.parameters.values() if p.kind is p.KEYWORD_ONLY
        }

    @cached_property
    def lineage(self) -> tuple[Stage, ...]:
        """The upstream stages in dependency order, followed by this one."""
        upstream = [
            s for input_ in self.inputs if isinstance(input_, Stage) for s in input_.lineage
        ]
        return (*dict.fromkeys(upstream), self)

    @cached_property
    def kinds(self) -> tuple[Kind, ...]:
        """The kinds of recording that this stage or an upstream one reads."""
        return tuple(kind for kind in KINDS if any(kind in s.inputs for s in self.lineage))

    @cached_property
    def in_package(self) -> bool:
        """Whether all of `lineage` is harflow's own code, whose source can be hashed."""
        return all(s.function.__module__.startswith("harflow.") for s in self.lineage)

    def get_settings(self, model: object) -> dict[str, Any]:
        """Return the values that `model` has for the parameters of all stages in `lineage`."""
        settings = {}
        for member in self.lineage:
            for name, default in member.parameters.items():
                value = getattr(model, name, default)
                value = resolve_device(value) if name == "device" else value
                if value is inspect.Parameter.empty:
                    raise HarflowError(f"the stage {member.name} reads {name}, which {model} lacks")
                settings[name] = value.item() if isinstance(value, np.generic) else value
        return settings

    def compute_batch(self, inputs: Sequence[Sequence[Any]], settings: Settings) -> list[Arrays]:
        """Call the function on each clip's positional `inputs`, bypassing the cache."""
        if self.batch == 1 or not inputs:
            return [self.function(*arguments, **settings) for arguments in inputs]
        stacked = self.function(*zip(*inputs, strict=True), **settings)
        return [select_rows(stacked, row) for row in range(len(inputs))]

    def run_clip(self, clip: Clip, settings: Settings) -> Arrays:
        """Return `run_batch` of one `clip`."""
        return self.run_batch([clip], settings)[0]

    def run_batch(self, clips: Sequence[Clip], settings: Settings) -> list[Arrays]:
        """Return each clip's result from the cache; compute and store those that are missing.

        `settings` holds a value for each parameter of the stages in `lineage`.
        """
        keys = self.get_keys(clips, settings)
        results = [key and cache.read_entry(self.name, key) for key in keys]
        missing = [index for index, result in enumerate(results) if result is None]
        inputs = [
            [_read_input(i, clips[index], settings) for i in self.inputs] for index in missing
        ]
        keywords = {name: settings[name] for name in self.parameters}
        for index, result in zip(missing, self.compute_batch(inputs, keywords), strict=True):
            if not isinstance(result, dict):
                raise HarflowError(f"the stage {self.name} must return a dict of arrays")
            results[index] = result = {name: np.asarray(array) for name, array in result.items()}
            key = keys[index]
            # A video that was modified meanwhile must not be stored under its previous key.
            if key and ("video" not in self.kinds or key == self.get_key(clips[index], settings)):
                cache.write_entry(self.name, key, result)
        return cast(list[Arrays], results)

    def get_key(self, clip: Clip, settings: Settings) -> str | None:
        """Return `get_keys` of one `clip`."""
        return self.get_keys([clip], settings)[0]

    def get_keys(self, clips: Sequence[Clip], settings: Settings) -> Sequence[str | None]:
        """Return each clip's cache key: None if the stage reads no recording or is a user's own."""
        modules = tuple(member.module for member in self.lineage)
        is_cached = self.kinds and self.in_package and cache.get_capacity()
        if not is_cached or source_hash.is_source_modified(modules):
            return [None] * len(clips)
        values = {name: settings[name] for member in self.lineage for name in member.parameters}
        for member in self.lineage:
            for name, make_source in member.sources.items():
                values[name] = make_source(name, settings[name]).get_fingerprint()
        prefix = [self.module, self.name, source_hash.hash_source(modules), values]
        return [hash_json([*prefix, self._hash_inputs(clip)]) for clip in clips]

    def _hash_inputs(self, clip: Clip) -> list[str]:
        fields = [name for name in TEXT_FIELDS if any(name in s.inputs for s in self.lineage)]
        return [hash_clip(clip, kind) for kind in self.kinds] + [getattr(clip, n) for n in fields]


def _read_input(source: Stage | ClipPart, clip: Clip, settings: Settings) -> Any:
    if isinstance(source, Stage):
        return source.run_clip(clip, settings)
    if source in TEXT_FIELDS:
        return getattr(clip, source)
    return clip.require_video() if source == "video" else clip.require_tracks()


def run_stages(stages: Mapping[Stage, Settings], clips: Sequence[Clip]) -> list[Arrays]:
    """Run each of `stages` with its settings, and return each clip's merged results."""
    merged: list[Arrays] = [{} for _ in clips]
    for member, settings in stages.items():
        for arrays, result in zip(merged, member.run_batch(clips, settings), strict=True):
            arrays.update(result)
    return merged


def stage(
    *inputs: Stage | ClipPart,
    rule: str = "",
    keep: Storage = "published",
    sources: Mapping[str, Callable[[str, str], Source]] | None = None,
    batch: int = 1,
) -> Callable[[Callable[..., Arrays]], Stage]:
    """Declare a function from one clip to a dict of arrays as a stage.

    The function's keyword-only arguments are its settings, which a model holds under those names.

    Parameters
    ----------
    *inputs
        Its positional arguments: "video", "skeleton", "id", "individual", or stages' results.
    rule
        The workflow rule that runs it. The default is the function's name.
    keep
        Where the workflow keeps its result: "published" in `data/derived/`; in the "store"; or, if
        it is large and only feeds other stages, in the "cache".
    sources
        The settings that name files, such as weights. Their content enters a key, not their path.
    batch
        If above 1, each input is a sequence for about that many clips, and each returned array has
        a row for each clip. That is only for speed: a row must not depend on the others.

    Examples
    --------
    >>> @stage("skeleton")
    ... def spread(tracks, *, power=1.0):
    ...     return {"spread": np.nanstd(tracks.positions, axis=0).ravel() ** power}
    """
    for input_ in inputs:
        if not isinstance(input_, Stage) and input_ not in (*KINDS, *TEXT_FIELDS):
            expected = '"video", "skeleton", "id", "individual" or stages'
            raise HarflowError(f"a stage reads {expected}, not {input_!r}")
    return lambda function: Stage(
        function, inputs, rule or function.__name__, keep, sources or {}, batch
    )
