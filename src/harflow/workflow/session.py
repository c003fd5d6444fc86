"""The state of one Snakemake process: its settings, its lock and its planned jobs."""

import atexit
import os
import platform
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from harflow import __version__
from harflow.core import HarflowError
from harflow.features.stages import Stage
from harflow.models.base import list_all_stages
from harflow.models.registry import MODELS, make_model
from harflow.utils.devices import resolve_device
from harflow.utils.filesystem import read_json, write_json
from harflow.utils.source_hash import get_library_version
from harflow.workflow import store
from harflow.workflow.console import ProgressFilter, exit_on_error
from harflow.workflow.experiments import collect_sources
from harflow.workflow.job import SPECS, STORE, Job, collect_lineage
from harflow.workflow.params import apply_config, load_params
from harflow.workflow.plan import Plan
from harflow.workflow.sources import drop_outdated_status, get_status_path

LIBRARIES = ("av", "cv2", "numba", "numpy", "pandas", "scipy", "sklearn", "snakemake", "torch")
"""The libraries whose versions `logs/runs/` records."""


class Session:
    """The interface between the rules and the planner.

    Parameters
    ----------
    config
        The values of `snakemake --config`.
    workflow
        Snakemake's global of that name. In a cluster job, it is not the main process.
    """

    def __init__(self, config: dict[str, Any], workflow: Any) -> None:
        self.workflow = workflow
        self.console = ProgressFilter(lambda: self.is_executing)
        self.jobs: dict[str, Job] = {}
        self.final_jobs: dict[str, Job] = {}
        self.plans: dict[tuple[bool, ...], Plan] = {}
        output = workflow.output_settings
        if workflow.is_main_process and not (output.printshellcmds or output.verbose):
            self.console.attach_to_console()
        with exit_on_error():
            self.params = load_params()
            self.selected = apply_config(self.params, config)
            self.sources = collect_sources(self.params)
            if workflow.is_main_process:
                self._open_store()

    @property
    def is_executing(self) -> bool:
        """False in a dry run or a graph, and until Snakemake has read the Snakefile."""
        return self.workflow.execution_settings is not None and not self.workflow.dryrun

    def _open_store(self) -> None:
        """The lock is released with the process, so a killed run leaves nothing to unlock."""
        for name in self.selected:
            if source := self.sources.get(f"own.{name}"):
                source.fetch_files()
        store.check_foreign_results()
        STORE.mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(STORE / "lock", blocking=False, thread_local=False)
        with suppress(Timeout):
            self.lock.acquire()
            store.repair_store()
            for source in self.sources.values():
                drop_outdated_status(source, self.params.strict)
        atexit.register(self._print_summary)

    def _require_lock(self) -> None:
        if self.workflow.is_main_process and self.is_executing and not self.lock.is_locked:
            raise HarflowError("another run is using this directory; wait for it to end")

    def start_run(self, log_paths: list[str]) -> None:
        """Handle `onstart`, whose variable `log` is `log_paths`."""
        with exit_on_error():
            self._require_lock()
        self.console.log_paths = list(log_paths)
        _record_environment()

    def get_plan(self) -> Plan:
        """Return the plan for the status files that `download` has written so far."""
        key = tuple(get_status_path(name).exists() for name in self.sources)
        with exit_on_error():
            self._require_lock()
            if key not in self.plans:
                self.plans = {key: Plan(self.params, self.selected, dry_run=not self.is_executing)}
                self.final_jobs.clear()
        return self.plans[key]

    def plan_target(self, target: str) -> Job:
        """Return the last job of `target`, and write the specs of all jobs that lead to it."""
        plan = self.get_plan()
        if target not in self.final_jobs:
            with exit_on_error():
                self.final_jobs[target] = final_job = plan.make_publish_job(target)
                jobs = [job for job in collect_lineage([final_job]) if job.name not in self.jobs]
                _check_rules({rule.name: rule for rule in self.workflow.rules}, jobs)
                for job in jobs if self.is_executing else ():
                    write_json(SPECS / f"{job.name}.json", job.spec)
            self.jobs |= {job.name: job for job in jobs}
        return self.final_jobs[target]

    def get_spec(self, name: str) -> dict[str, Any]:
        """Return the spec of the job `name`. A cluster job plans nothing, and reads its file."""
        if self.workflow.is_main_process:
            return self.jobs[name].spec
        return read_json(SPECS / f"{name}.json")

    def _print_summary(self) -> None:
        finished = [job for job in self.final_jobs.values() if job.path.exists()]
        if finished and self.is_executing:
            summary = finished[0].inputs["results"][0].path / "tables/summary.txt"
            print(f"\n{summary.read_text('utf-8')}", end="", file=sys.stderr)


def _check_rules(rules: dict[str, Any], jobs: list[Job]) -> None:
    """Reject a rule that contradicts the stages that it runs, or omits an upstream rule."""
    all_stages = {stage for name in MODELS for stage in list_all_stages(make_model(name))}
    for name in sorted({job.rule for job in jobs}):
        if name not in rules:
            raise HarflowError(f"the workflow lacks a rule {name}; add it to the Snakefile")
        stages = [stage for stage in all_stages if stage.rule == name]
        reads = {function.reads for function in rules[name].input if hasattr(function, "reads")}
        inputs = [pair for job in jobs if job.rule == name for pair in job.inputs.items()]
        upstream = {job.rule for role, parents in inputs if role not in reads for job in parents}
        upstream |= {i.rule for stage in stages for i in stage.inputs if isinstance(i, Stage)}
        if upstream - reads or (stages and reads - upstream):
            raise HarflowError(f"rule {name} must get_outputs of {', '.join(sorted(upstream))}")
        named = {key for value in rules[name].params for key in getattr(value, "settings", ())}
        declared = {key for stage in stages for key in stage.parameters}
        if stages and named != declared:
            raise HarflowError(f"rule {name} must select_settings({', '.join(sorted(declared))})")


def _record_environment() -> None:
    """Write this run's versions and hardware to `logs/runs/`, apart from its results."""
    now = datetime.now(UTC)
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    gpu = None
    if resolve_device("auto") == "cuda":
        import torch

        gpu = torch.cuda.get_device_name()
    record = {
        "started": now.isoformat(timespec="seconds"),
        "command": sys.argv[1:],
        "versions": {"harflow": __version__, "python": platform.python_version()}
        | {name: get_library_version(name) for name in LIBRARIES},
        "system": platform.platform(),
        "processor": names[0] if names else platform.processor(),
        "cores": os.cpu_count(),
        "gpu": gpu,
    }
    write_json(Path(f"logs/runs/{now:%Y%m%dT%H%M%S}.json"), record)
