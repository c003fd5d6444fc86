"""`metrics.json`, every table, and the summary that a run prints."""

from pathlib import Path
from typing import Any

from harflow.evaluation.result import Result
from harflow.report import overview
from harflow.report.exports import save_tables
from harflow.utils.filesystem import write_json, write_text
from harflow.workflow.job import Inputs


def run_step(inputs: Inputs, output: Path, not_run: Any, reference: Any, warnings: Any) -> None:
    results = [Result.load(artifact) for artifact in inputs["scores"]]
    write_json(output / "metrics.json", overview.collect_metrics(results))
    summary = overview.summarize_run(results, not_run, reference, warnings)
    write_text(output / "tables/summary.txt", summary)
    save_tables(results, not_run, output / "tables")
