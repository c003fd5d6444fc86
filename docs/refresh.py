"""Fill the marked tables of the README and docs from `results/reference/metrics.json`."""

import re
from pathlib import Path

from harflow.models.registry import MODELS
from harflow.report.papers.islam import compare_with_quoted
from harflow.report.text import (
    STAGES,
    format_accuracy,
    format_interval,
    format_percent,
    format_title,
)
from harflow.report.timelines import SCORES
from harflow.utils.filesystem import read_json

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "README.md", ROOT / "docs/results.md")
MARKED = re.compile(r"(<!-- reference: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def build_headline_rows(metrics):
    yield "Data set", "Clips", "The paper's method", "harflow's default"
    for dataset, kind, paper, candidates in (
        ("utkinect", "skeletons", "svm-positions", ["kernel"]),
        ("florence3d", "skeletons", "svm-positions", ["kernel"]),
        ("msr-action3d", "skeletons", "svm-positions", ["kernel"]),
        ("weizmann", "silhouettes", "clique", ["video", "backbone"]),
        ("florence3d", "video¹", "clique", ["video", "backbone"]),
        ("florence3d", "video¹ + skeletons", None, ["fusion"]),
    ):
        records = {model: results["loso"] for model, results in metrics[dataset].items()}
        default = next(model for model in candidates if model in records)
        baseline = f"{format_percent(records[paper]['accuracy'])} `{paper}`" if paper else ""
        best = f"**{format_percent(records[default]['accuracy'])}** `{default}`"
        yield f"{format_title(dataset)} {kind}", records[default]["clips"], baseline, best


def build_islam_rows(metrics):
    yield "Data set", "Model", "Quoted", "harflow, `half-1`"
    for (dataset, model, *accuracies), _ in compare_with_quoted(metrics):
        yield dataset, f"`{model}`", *accuracies


def _iter_loso_results(metrics, kind):
    """Yield the results of each clip classifier of input `kind` that was run with `loso`."""
    for dataset, models in metrics.items():
        for model, results in models.items():
            on_clips = "correct" in results.get("loso", {})
            if on_clips and model in MODELS and MODELS[model].kinds[-1] == kind:
                yield format_title(dataset), f"`{model}`", results


def build_skeleton_rows(metrics):
    yield "Data set", "Model", "`half`", "`loso`", "95 % interval of `loso`"
    for *names, results in _iter_loso_results(metrics, "skeleton"):
        loso, half = results["loso"], format_accuracy(results["half"]) if "half" in results else ""
        yield *names, half, format_accuracy(loso), format_interval(loso["interval"])


def build_video_rows(metrics):
    yield "Data set", "Model", "`loso`", "95 % interval"
    for *names, results in _iter_loso_results(metrics, "video"):
        yield *names, format_accuracy(results["loso"]), format_interval(results["loso"]["interval"])


def _iter_records(metrics):
    for dataset, models in metrics.items():
        for model, results in models.items():
            for protocol, record in results.items():
                yield format_title(dataset), f"`{model}`", protocol, record


def build_published_rows(metrics):
    yield "Data set", "Model", "`published`", "95 % interval"
    for *names, protocol, record in _iter_records(metrics):
        if protocol == "published" and "correct" in record:
            yield *names, format_accuracy(record), format_interval(record["interval"])


def build_timeline_rows(metrics):
    yield "Data set", "Protocol", "Recordings", "Events", *SCORES.values(), "Count error"
    for dataset, _, protocol, record in _iter_records(metrics):
        if "events" in record:
            sizes = record["clips"], record["events"]
            scores = (format_percent(record[key]) for key in SCORES)
            yield dataset, f"`{protocol}`", *sizes, *scores, f"{record['count_error']:.2f}"


def build_stage_rows(metrics):
    yield "Data set", *STAGES.values(), "On its training clips"
    for dataset in ("weizmann", "florence3d"):
        record = metrics[dataset]["clique"]["loso"]
        rules = [[f"{stage}/concatenation", f"{stage}/best-clique"] for stage in STAGES]
        cells = [
            " / ".join(format_percent(record["variants"][rule]) for rule in pair) for pair in rules
        ]
        yield (
            f"{format_title(dataset)}, {record['clips']} clips",
            *cells,
            format_percent(record["training_accuracy"]),
        )


TABLES = {
    "headline": build_headline_rows,
    "islam": build_islam_rows,
    "skeletons": build_skeleton_rows,
    "video": build_video_rows,
    "published": build_published_rows,
    "timelines": build_timeline_rows,
    "stages": build_stage_rows,
}
"""By marker name, a function that yields the header and the rows of a table from the metrics."""


def refresh_page(text):
    """Return the Markdown `text` with each marked table rebuilt from the reference metrics."""
    metrics = read_json(ROOT / "results/reference/metrics.json")

    def fill_table(match):
        header, *rows = TABLES[match[2]](metrics)
        lines = (f"| {' | '.join(map(str, r))} |\n" for r in (header, ["---"] * len(header), *rows))
        return match[1] + "".join(lines) + match[3]

    return MARKED.sub(fill_table, text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(refresh_page(page.read_text("utf-8")), "utf-8")
