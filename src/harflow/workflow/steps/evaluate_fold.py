"""Predict the held-out subjects: with a fold's trained networks, or after training on each fold."""

from pathlib import Path
from typing import Any

from harflow.evaluation.cross_validation import run_folds
from harflow.evaluation.folds import predict_phases
from harflow.serialization.model_file import load_model
from harflow.utils.filesystem import write_json
from harflow.workflow.job import Inputs
from harflow.workflow.task import MODEL_FILE, Task


def run_step(inputs: Inputs, output: Path, **spec: Any) -> None:
    task = Task(inputs, spec)
    if "trained" in inputs:
        paths = {path.parent.name: path / MODEL_FILE for path in inputs["trained"]}
        trained: dict[str, Any] = {phase: load_model(path) for phase, path in paths.items()}
        tables = predict_phases(task.model, trained, task.get_features(), task.table, task.folds[0])
    else:
        data = task.clips, task.table, task.folds, task.feature_cache
        tables, details = run_folds(task.model, *data, spec["explain"])
        write_json(output / "details.json", details)
    for name, table in zip(("predictions", "curves"), tables, strict=True):
        if not table.empty:
            table.to_parquet(output / f"{name}.parquet", index=False)
