"""A small preview of each clip, with which the report shows mistakes."""

from pathlib import Path

from harflow.core import Kind
from harflow.datasets.registry import read_local_dataset
from harflow.report.previews import save_previews
from harflow.workflow.job import Inputs


def run_step(inputs: Inputs, output: Path, data: str, kind: Kind) -> None:
    save_previews(read_local_dataset(data, (kind,)).clips, kind, output)
