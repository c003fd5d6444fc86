"""A job, and the path of its artifact: `data/store/<rule>/<label>.<key>`.

The key is a hash of the job's settings, its code and its inputs' keys. So a job needs to run
exactly when its path is missing, regardless of modification times.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from harflow.utils.filesystem import hash_json
from harflow.utils.source_hash import hash_source, list_libraries

STORE = Path("data/store")
SPECS = STORE / "specs"
Inputs = dict[str, list[Path]]
"""For each role, the artifacts that a step reads."""


@dataclass(frozen=True, eq=False)
class Job:
    """One execution of `rule`, with its `settings` and its upstream jobs by role."""

    rule: str
    label: str
    settings: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, list[Job]] = field(default_factory=dict)
    step: str = ""
    """The module of `steps/` that does the work. The default is the name of the rule."""
    modules: tuple[str, ...] = ()
    """Modules that the step loads by name, which its imports therefore do not show."""
    sources: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each source of raw files that the job reads."""
    context: dict[str, Any] = field(default_factory=dict)
    """Passed to the step like `settings`, but not part of the key: the paths of raw files."""
    published: str = ""
    """The directory to which the artifact's files are copied, if any."""
    gpu: bool = False

    @cached_property
    def code(self) -> tuple[str, ...]:
        """The modules whose dependencies enter the key. The first is the step."""
        return (f"workflow.steps.{self.step or self.rule}", *self.modules)

    @cached_property
    def name(self) -> str:
        """The label and the key."""
        inputs = {role: [job.name for job in jobs] for role, jobs in self.inputs.items()}
        fingerprints = sorted(self.sources.values())
        key = hash_json([self.rule, self.settings, hash_source(self.code), inputs, fingerprints])
        return f"{self.label}.{key}"

    @cached_property
    def path(self) -> Path:
        """The directory of the artifact."""
        return STORE / self.rule / self.name

    @cached_property
    def parents(self) -> list[Job]:
        """The jobs of `inputs`, in any role."""
        return [job for jobs in self.inputs.values() for job in jobs]

    @cached_property
    def spec(self) -> dict[str, Any]:
        """Everything that the job's process receives."""
        return {
            "output": str(self.path),
            "inputs": {role: [str(job.path) for job in jobs] for role, jobs in self.inputs.items()},
            "settings": self.settings | self.context,
            "sources": self.sources,
            "gpu": self.gpu,
            "code": self.code,
            "libraries": list_libraries(self.code),
            "code_hash": hash_source(self.code),
        }


def collect_lineage(jobs: Iterable[Job]) -> list[Job]:
    """Return `jobs` and all their upstream jobs, one for each artifact."""
    lineage, pending = dict[Path, Job](), list(jobs)
    for job in pending:
        if job.path not in lineage:
            lineage[job.path] = job
            pending += job.parents
    return list(lineage.values())
