"""Create a study, and convert one that holds a copy of the rules.

A study's `Snakefile` includes the installed rules. Its other files name only Snakemake's options,
targets and output directories, which releases keep, so they belong to the user.
"""

import logging
import re
import shutil
import subprocess
from pathlib import Path

from harflow.core import HarflowError
from harflow.utils.filesystem import copy_file, read_record
from harflow.utils.outputs import RECORD, is_generated, list_files
from harflow.workflow.params import PARAMS_FILE, has_installed_rules
from harflow.workflow.store import make_quarantine

TEMPLATE = Path(__file__).with_name("template")
"""Links to this repository's own study files; a wheel holds copies."""
FILES = ("dvc.yaml", "profiles/default/config.yaml", "profiles/slurm/config.yaml", "Snakefile")
"""The files that are copied verbatim. The Snakefile is last, because it marks a conversion done."""


def create_study(directory: Path) -> None:
    """Write a study with only the demos into `directory`, and set up git and DVC.

    Raises
    ------
    HarflowError
        If `directory` already has one of a study's files, or git is not installed.
    """
    from dvc.repo import Repo

    for path in (directory / name for name in ("Snakefile", "dvc.yaml", PARAMS_FILE, "profiles")):
        if path.exists():
            raise HarflowError(f"{path} exists already; to convert an older study, add --update")
    if not shutil.which("git"):
        raise HarflowError("a study needs git, which DVC builds on; install it")
    directory.mkdir(parents=True, exist_ok=True)
    benchmarks = re.compile(r"^  utkinect:\n(?:  .*\n)*?(?=  # )", re.MULTILINE)
    params = (TEMPLATE / PARAMS_FILE).read_text("utf-8")
    (directory / PARAMS_FILE).write_text(benchmarks.sub("", params), "utf-8")
    _write_missing_files(directory)
    if not (directory / ".git").exists():
        subprocess.run(["git", "init", "--quiet"], cwd=directory, check=True)
    if not (directory / ".dvc").exists():
        logging.getLogger("dvc").setLevel(logging.WARNING)
        with Repo.init(str(directory)) as repository, repository.config.edit() as config:
            config["core"]["analytics"] = False


def update_study(directory: Path) -> list[str]:
    """Convert a study of 0.1.0 or 0.2.0, and restore missing files. Nothing is deleted.

    Returns
    -------
    list of str
        One message for each change. It is empty if the study in `directory` is up to date.
    """
    if not (directory / PARAMS_FILE).exists():
        raise HarflowError(f"{directory} is no study: it has no params.yaml")
    messages = [] if has_installed_rules(directory) else _quarantine_rules(directory)
    return messages + _write_missing_files(directory)


def _quarantine_rules(directory: Path) -> list[str]:
    """Move the copied workflow to `data/set-aside/`, and list the files that the user changed."""
    record_path = directory / "workflow" / RECORD
    record = read_record(record_path)
    # 0.1.0 wrote no record. Its dvc.yaml lacks `persist`, and its default profile the GPU limit.
    names = ["Snakefile", "workflow"] if record else ["Snakefile", "workflow", *FILES[:2]]
    names = [name for name in names if (directory / name).exists(follow_symlinks=False)]
    if not names:
        return []
    quarantine = make_quarantine(directory)
    messages = [f"Moved {', '.join(names)} to {quarantine}. Copy any changes of yours from there."]
    for path in [directory / "Snakefile", *list_files(directory / "workflow")] if record else ():
        name = path.relative_to(directory).as_posix()
        if path.exists() and path != record_path and not is_generated(path, [record.get(name, "")]):
            messages.append(f"You edited or added {name}; it is now {quarantine / name}")
    for name in names:
        (quarantine / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(directory / name, quarantine / name)
    return messages


def _write_missing_files(directory: Path) -> list[str]:
    messages = []
    for name in FILES:
        if not (path := directory / name).exists():
            # DVC would run a template that is named dvc.yaml.
            copy_file(TEMPLATE / name.replace("dvc.yaml", "dvc.yaml.in"), path)
            messages.append(f"Wrote {path}")
    patterns, path = Path(__file__).with_name("gitignore").read_bytes(), directory / ".gitignore"
    existing = path.read_bytes() if path.exists() else b""
    if patterns.splitlines()[0] not in existing:
        path.write_bytes(patterns + b"\n" + existing)  # The user's lines come last and so prevail.
        messages.append(f"Updated {path}, so that git leaves recordings out")
    return messages
