"""Write `report.html`."""

from pathlib import Path
from typing import Any

from harflow.evaluation.result import Result
from harflow.report.page import render_page
from harflow.report.previews import load_previews
from harflow.utils.filesystem import write_text
from harflow.workflow.job import Inputs


def run_step(inputs: Inputs, output: Path, not_run: Any, reference: Any, warnings: Any) -> None:
    results = [Result.load(artifact) for artifact in inputs["scores"]]
    previews = load_previews(inputs["previews"])
    images = (path for artifact in inputs["figures"] for path in artifact.glob("figures/*/*.png"))
    figures = {f"{path.parent.name}/{path.stem}": path for path in images}
    page = render_page(results, previews, figures, not_run, reference, warnings)
    write_text(output / "report.html", page)
