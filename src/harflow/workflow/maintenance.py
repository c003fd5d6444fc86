"""The rules that make no artifact: `plan`, `prune` and `reference`."""

import sys
from pathlib import Path

from harflow.core import HarflowError
from harflow.utils.filesystem import read_record, write_json
from harflow.utils.outputs import list_files
from harflow.workflow import store
from harflow.workflow.experiments import Experiments
from harflow.workflow.job import STORE, collect_lineage
from harflow.workflow.params import load_params


def write_plan(final_job: str, output: str) -> None:
    """Write the name of `final_job` to the file `output`, on which DVC's main stage depends.

    That stage versions everything in its directories, so a user's file in one is an error.
    """
    published = {*store.list_published(read_record(store.MANIFEST)), store.MANIFEST}
    for path in (path for directory in store.GENERATED for path in list_files(directory)):
        if path not in published and not path.name.startswith("."):
            raise HarflowError(f"{path} is in a generated directory, which DVC versions; move it")
    write_json(Path(output), {"results": final_job})


def prune_store() -> None:
    """Delete the artifacts that neither `params.yaml` nor the published results use."""
    current = Experiments(load_params())
    used = {STORE / name for name in read_record(store.MANIFEST)}
    unavailable = set()  # The keys of a data set cannot be computed without its files.
    for dataset, experiments in current.experiments.items():
        used |= {job.path for job in collect_lineage(e.final_job for e in experiments)}
        if set(current.list_models(dataset)) != {e.pipeline.model.name for e in experiments}:
            unavailable.add(dataset)
    unused = [p for p in store.list_artifacts() if p not in used and p.parent.name != "publish"]
    unused = [path for path in unused if path.name.partition(".")[0] not in unavailable]
    size = sum(file.lstat().st_size for path in unused for file in path.rglob("*"))
    for path in unused:
        store.discard_artifact(path)
        Path("logs", path.parent.name, f"{path.name}.log").unlink(missing_ok=True)
    print(f"Removed {len(unused)} old artifacts, {size / 1e6:.0f} MB.", file=sys.stderr)


def update_reference() -> None:
    """Refresh `results/reference/` from the published results."""
    from harflow.report.reference import refresh_reference

    refresh_reference(Path("results"))
