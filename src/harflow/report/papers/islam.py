"""The tables of Islam et al. (2018), with the reproduced accuracies beside the quoted ones."""

from collections.abc import Iterator, Sequence
from typing import Any

from harflow.core.errors import format_count
from harflow.evaluation.result import Result, find_result
from harflow.metrics.classification import compute_group_accuracy
from harflow.report.overview import collect_metrics
from harflow.report.papers.quoted import MAX_CLIP_GAP, count_correct, load_published
from harflow.report.table import Table
from harflow.report.text import format_accuracy, format_percent, format_title

PROTOCOLS = ("half-1", "half", "loso")
_PROTOCOL_NOTE = "The paper states no protocol; that it is half-1 is inferred from its fractions."


def build_tables(results: Sequence[Result]) -> list[Table]:
    """Return the summary and each table of the paper that `results` cover, sorted by name."""
    paper = load_published()["islam"]
    notes = [f"Quoted from {paper['source']}.", _PROTOCOL_NOTE]
    tables = []

    def find_runs(dataset: str, model: str) -> list[Result | None]:
        return [find_result(results, dataset, model, protocol) for protocol in PROTOCOLS]

    def format_accuracies(dataset: str, model: str) -> list[str]:
        cells = [format_accuracy(r.metrics) if r else "not run" for r in find_runs(dataset, model)]
        return [str(paper["accuracy"][dataset].get(model, "")), *cells]

    def add_table(number: int, topic: str, first_column: str, rows: list[list[str]]) -> None:
        header = [first_column, "Quoted", *(f"harflow {protocol}" for protocol in PROTOCOLS)]
        caption = f"Islam et al., Table {number}: {topic}."
        tables.append(Table(f"islam_table_{number}", caption, header, rows, notes))

    if rows := [row for row, _ in compare_with_quoted(collect_metrics(results))]:
        header = ["Data set", "Model", "Quoted", "harflow half-1"]
        tables.append(Table("islam_summary", "Islam et al.: accuracy in %.", header, rows, notes))
    for spec in paper["comparisons"]:
        dataset = spec["dataset"]
        if any(run for model in spec["models"] for run in find_runs(dataset, model)):
            rows = [[name, str(value), "", "", ""] for name, value in spec["others"].items()]
            rows += [[model, *format_accuracies(dataset, model)] for model in spec["models"]]
            add_table(spec["table"], f"accuracy in % on {format_title(dataset)}", "Method", rows)
    for spec in paper["class_rates"]:
        if any(runs := find_runs("utkinect", spec["model"])):
            rates: Any = [compute_group_accuracy(r.predictions, "label") if r else {} for r in runs]
            rows = [
                [label, str(quoted), *(format_percent(by_label.get(label)) for by_label in rates)]
                for label, quoted in zip(paper["classes"], spec["rates"], strict=True)
            ]
            rows.append(["Overall", *format_accuracies("utkinect", spec["model"])])
            add_table(spec["table"], f"{spec['model']} on UTKinect, % by class", "Action", rows)
    return sorted(tables, key=lambda table: table.name)


def compare_with_quoted(metrics: dict[str, Any]) -> Iterator[tuple[list[str], int]]:
    """Compare each of the paper's accuracies with the `half-1` result, if there is one.

    Parameters
    ----------
    metrics : dict
        Metrics by data set, model and protocol.

    Yields
    ------
    row : list of str
        The data set, the model, the quoted accuracy and the reproduced accuracy.
    gap : int
        The absolute difference in the number of correct clips.
    """
    for dataset, models in load_published()["islam"]["accuracy"].items():
        for model, percent in models.items():
            if scores := metrics.get(dataset, {}).get(model, {}).get("half-1"):
                correct = count_correct(percent, scores["predictions"])
                quoted = f"{percent} ({correct}/{scores['predictions']})"
                row = [format_title(dataset), model, quoted, format_accuracy(scores)]
                yield row, abs(scores["correct"] - correct)


def has_experiment(dataset: str, model: str) -> bool:
    """Return whether the paper reports an accuracy of `model` on `dataset`."""
    return model in load_published()["islam"]["accuracy"].get(dataset, {})


def format_verdict(results: Sequence[Result]) -> str:
    """Say whether `results` reproduce the paper's accuracies."""
    gaps = [gap for _, gap in compare_with_quoted(collect_metrics(results))]
    if not gaps:
        return "Not checked: it needs the svm models on UTKinect and Florence3D, with half-1."
    quoted_count = sum(map(len, load_published()["islam"]["accuracy"].values()))
    match_count = sum(gap <= MAX_CLIP_GAP for gap in gaps)
    if match_count == len(gaps):
        verdict = "Reproduced" if match_count == quoted_count else "Partly checked"
    else:
        verdict = "Partly reproduced" if match_count > len(gaps) / 2 else "Not reproduced"
    return (
        f"{verdict}: of its {quoted_count} accuracies, {len(gaps)} ran, and {match_count} came "
        f"within {MAX_CLIP_GAP} clips; the largest gap is {format_count(max(gaps), 'clip')}. "
        f"{_PROTOCOL_NOTE}"
    )
