"""One data set's figures, and the same as CSV for `dvc plots`."""

from pathlib import Path

from harflow.evaluation.result import Result
from harflow.report.exports import export_plot_tables
from harflow.report.figures import draw_figures
from harflow.utils.filesystem import write_text
from harflow.workflow.job import Inputs


def run_step(inputs: Inputs, output: Path) -> None:
    results = [Result.load(artifact) for artifact in inputs["scores"]]
    draw_figures(results, output / "figures" / results[0].dataset)
    for result in results:
        for kind, text in export_plot_tables(result).items():
            name = f"{result.dataset}_{result.model}_{result.protocol}.csv"
            write_text(output / "plots" / kind / name, text)
