"""Summaries and tables of a result's learning curve and of its body parts' importance."""

from collections.abc import Iterator
from dataclasses import dataclass

from harflow.core.errors import format_count
from harflow.evaluation.result import Result
from harflow.report import text
from harflow.report.table import Table
from harflow.report.text import format_interval, format_percent


@dataclass(frozen=True)
class SummaryConfig:
    """The thresholds that select the wording of a summary, as fractions."""

    saturated_score: float = 0.99
    """From this score on, more subjects have little to add."""
    min_gain: float = 0.01
    """A larger gain is mentioned even if it is not significant."""
    min_loss: float = 0.05
    """A part is important if permuting it significantly lowers the probability by this much."""
    min_relative_loss: float = 1 / 3
    """An important part is named if its loss is at least this fraction of the largest loss."""


CONFIG = SummaryConfig()


def get_score_name(result: Result) -> str:
    """Return the name of the score that the learning curve of `result` plots."""
    return "Event F1" if result.is_timeline else "Accuracy"


def summarize_learning_curve(result: Result) -> str:
    """Say whether more subjects would improve `result`, or return "" without a learning curve.

    The summary never says that they would not, because a few draws cannot show that.
    """
    if not (curve := result.details.get("learning_curve")):
        return ""
    scores = dict(zip(curve["subjects"], curve["scores"], strict=True))
    half, full, interval = curve["half"], max(scores), curve["interval"]
    change = (
        f"{get_score_name(result)} goes from {format_percent(scores[half])} % with "
        f"{format_count(half, 'training subject')} to {format_percent(scores[full])} % with {full}"
    )
    if interval:
        change += f" (95 % interval of the gain: {format_interval(interval)} points)"
    if scores[full] >= CONFIG.saturated_score:
        return f"More subjects have little left to add. {change}."
    if interval and interval[0] > 0:
        return f"More subjects would probably help. {change}."
    if curve["gain"] > CONFIG.min_gain:
        return f"More subjects may help, though the last gain could be chance. {change}."
    return f"The last subjects brought no clear gain. {change}."


def summarize_body_parts(result: Result) -> str:
    """Name the most important body parts in `result`, or return "" if none were measured."""
    if not (importance := result.details.get("body_parts")):
        return ""
    parts = sorted(importance["parts"], key=lambda part: -part["loss"])
    parts = [p for p in parts if p["loss"] >= CONFIG.min_loss and (p["interval"] or [0])[0] > 0]
    if not parts:
        return f"No single part of the body clearly matters to {result.model}."
    names = [p["part"] for p in parts if p["loss"] >= CONFIG.min_relative_loss * parts[0]["loss"]]
    return f"{result.model} relies most on: {text.join_names(names)}."


def format_curve_note(result: Result) -> str:
    """Explain how the learning curve of `result` was measured."""
    draws = format_count(result.details["learning_curve"]["draws"], "model")
    return (
        f"Each smaller number pools {draws}, each trained on subjects drawn at random and tested "
        "on others. Another draw may differ by some points."
    )


def format_parts_note(result: Result) -> str:
    """Explain how the importance of the body parts in `result` was measured."""
    importance = result.details["body_parts"]
    return (
        f"In {format_count(importance['clips'], 'test clip')}, one part at a time was made to do "
        "what it does in a clip of another class. The loss is how many points the true class's "
        f"probability then falls, from {format_percent(importance['probability'])} % on average."
    )


def build_tables(result: Result) -> Iterator[Table]:
    """Yield the tables `learning_curve` and `body_parts`, each if `result` has its data."""
    heading, notes = text.format_heading(result), text.get_notes(result)
    if curve := result.details.get("learning_curve"):
        points = zip(curve["subjects"], curve["scores"], strict=True)
        rows = [[str(subject_count), format_percent(score)] for subject_count, score in points]
        header = ["Training subjects", get_score_name(result)]
        caption = f"Learning curve, in %: {heading}."
        yield Table("learning_curve", caption, header, rows, [format_curve_note(result), *notes])
    if importance := result.details.get("body_parts"):
        rows = []
        for part in importance["parts"]:
            limits = map(format_percent, part["interval"]) if part["interval"] else ("", "")
            rows.append([part["part"], format_percent(part["loss"]), *limits])
        header = ["Part", "Loss", "95 % interval from", "To"]
        caption = f"Reliance on the parts of the body: {heading}."
        yield Table("body_parts", caption, header, rows, [format_parts_note(result), *notes])
