"""List a data set's clips, labels and subjects."""

from pathlib import Path

from harflow.core import Kind
from harflow.datasets.registry import read_local_dataset
from harflow.model_selection.clip_table import build_clip_table
from harflow.utils.filesystem import write_json
from harflow.workflow.job import Inputs


def run_step(inputs: Inputs, output: Path, data: str, kinds: list[Kind]) -> None:
    clips = list(read_local_dataset(data, tuple(kinds)))
    build_clip_table(clips, kinds).to_parquet(output / "clips.parquet")
    write_json(output / "clips.json", [clip.id for clip in clips])
