# How rules locate their files.
#
# Each job makes one directory, data/store/<rule>/<label>.<key>. The key is a hash of the job's
# settings, code and inputs, so a job runs exactly when its directory is missing. Inputs are
# ancient(), because modification times are irrelevant. harflow.workflow.plan lists every job.

import shlex
import sys
from pathlib import Path

from snakemake.utils import min_version

from harflow.utils.startup import configure_memory
from harflow.workflow.launcher import start_server
from harflow.workflow.session import Session
from harflow.workflow.sources import get_status_path, serialize_source

min_version("9.27")

configure_memory()
SESSION = Session(config, workflow)

# Thread counts change sums in the last digit, so each operation gets one thread.
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}
PYTHON = shlex.join(["env", *map("=".join, ONE_THREAD.items()), sys.executable])
HARFLOW = f"{PYTHON} -m harflow.workflow"
STEP = (
    "HARFLOW_WORKERS={threads} {PYTHON} -m harflow.workflow.launcher {wildcards.job} > {log} 2>&1"
)


report: "captions/workflow.rst"


onstart:
    SESSION.start_run(log)
    if workflow.local_exec:
        start_server(ONE_THREAD)


# The profile's limit of one GPU job at a time holds on this computer, and not across a cluster.
resource_scopes:
    gpu="local",


wildcard_constraints:
    job=r"[\w.-]+",
    source=r"[\w.-]+",


def declare_artifact(rule):
    """Return the output directory of a job of `rule`."""
    return directory(f"data/store/{rule}/{{job}}")


def get_outputs(rule):
    """Return an input function for the artifacts of `rule` that a job reads."""

    def list_paths(wildcards):
        inputs = SESSION.get_spec(wildcards.job)["inputs"].values()
        return ancient([p for paths in inputs for p in paths if Path(p).parent.name == rule])

    list_paths.reads = rule
    return list_paths


def get_planned_inputs(role):
    """Return an input function for a job's artifacts of one `role`, whichever rules make them."""

    def list_paths(wildcards):
        return ancient(SESSION.get_spec(wildcards.job)["inputs"].get(role, []))

    list_paths.reads = role
    return list_paths


def get_raw_files(wildcards):
    """Return the status files that `download` writes for the sources that a job reads."""
    names = SESSION.get_spec(wildcards.job)["sources"]
    return ancient([str(get_status_path(name)) for name in names])


def select_settings(*names):
    """Return a params function for a stage's settings. The planner checks `names` against it."""

    def get_values(wildcards):
        settings = SESSION.get_spec(wildcards.job)["settings"]["settings"]
        return {name: settings[name] for name in names if name in settings}

    get_values.settings = names
    return get_values


def count_gpus(wildcards):
    return int(SESSION.get_spec(wildcards.job)["gpu"])


def wait_for_download(target, source):
    """Return the status file of `source` if `target` needs it, through the checkpoint."""
    if source not in SESSION.get_plan().list_required_sources(target):
        return []
    if SESSION.is_executing and not get_status_path(source).exists():
        checkpoints.download.get(source=source)
    return [str(get_status_path(source))]


def get_downloads(target):
    """Return one input function for each source, so that all are fetched concurrently."""
    return [
        lambda wildcards, name=name: wait_for_download(target, name) for name in SESSION.sources
    ]


def get_results(target):
    """Return the inputs of `target`. Which results are obtainable depends on the downloads."""

    def get_final_artifact(wildcards):
        for source in SESSION.get_plan().list_required_sources(target):
            wait_for_download(target, source)
        return str(SESSION.plan_target(target).path)

    return [*get_downloads(target), get_final_artifact]
