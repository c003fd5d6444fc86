"""Train and save a model: on all clips, or one `phase` of a network on one fold."""

from pathlib import Path
from typing import Any

from harflow.evaluation.folds import run_phase, select_training_data
from harflow.models.classifier import fit_features
from harflow.serialization.model_file import load_model, save_model
from harflow.workflow.job import Inputs
from harflow.workflow.task import MODEL_FILE, Task


def run_step(inputs: Inputs, output: Path, phase: str = "", **spec: Any) -> None:
    task = Task(inputs, spec)
    if phase:
        state = load_model(inputs["trained"][0] / MODEL_FILE).state_ if inputs["trained"] else None
        run_phase(task.model, phase, task.get_features(), task.table, task.folds[0], state)
    elif task.feature_cache:
        training = select_training_data(task.model, task.get_features(), task.table, task.folds[0])
        fit_features(task.model, *training)
    else:
        task.model.fit(task.clips)
    save_model(task.model, output / (MODEL_FILE if phase else f"{task.model.name}.harflow"))
