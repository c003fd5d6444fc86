"""The entry point of the rules.

`python -m harflow.workflow MODULE:FUNCTION ARGUMENT...` calls a function of this package, and
`python -m harflow.workflow step JOB` runs a planned job.
"""

import sys
import time
from pathlib import Path
from pkgutil import resolve_name

from harflow.core import HarflowError
from harflow.utils.filesystem import read_json
from harflow.utils.source_hash import hash_source
from harflow.utils.startup import configure_memory
from harflow.workflow.job import SPECS
from harflow.workflow.store import build_artifact


def run_job(name: str) -> None:
    """Run the job `name`, and store its artifact unless its code or sources changed meanwhile."""
    start_time, spec = time.perf_counter(), read_json(SPECS / f"{name}.json")
    inputs = {role: [Path(path) for path in paths] for role, paths in spec["inputs"].items()}
    with build_artifact(Path(spec["output"])) as output:
        resolve_name(f"harflow.{spec['code'][0]}:run_step")(inputs, output, **spec["settings"])
        if hash_source(tuple(spec["code"])) != spec["code_hash"]:
            raise HarflowError("the source code changed during the run; run again")
        if spec["sources"]:
            resolve_name("harflow.workflow.sources:check_unchanged")(spec["sources"])
    print(f"{spec['output']}: {time.perf_counter() - start_time:.1f} s")


if __name__ == "__main__":
    configure_memory()
    command, *arguments = sys.argv[1:]
    function = run_job if command == "step" else resolve_name(f"harflow.workflow.{command}")
    try:
        function(*arguments)
    except (HarflowError, OSError) as error:
        sys.exit(f"error: {error}")
