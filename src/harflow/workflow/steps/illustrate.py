"""Figures of the segmentation and the augmentations, on a data set's first clip."""

from pathlib import Path

import pandas as pd

from harflow.datasets.registry import BUILT_IN
from harflow.model_selection.splits import list_caveats
from harflow.report.input_figures import draw_inputs
from harflow.report.text import format_title
from harflow.workflow.feature_table import read_features
from harflow.workflow.job import Inputs


def run_step(inputs: Inputs, output: Path, dataset: str, cliques: int) -> None:
    features = read_features(inputs["features"])
    clips = pd.read_parquet(inputs["clips"][0] / "clips.parquet")
    first, notes = clips.iloc[0], list_caveats(BUILT_IN.get(dataset), ["video"], clips)
    name = f"{first['clip']} ({first['label']}) of {format_title(dataset)}"
    segments, transforms = features["segments"][0], features["transforms"][0]
    draw_inputs(segments, transforms, cliques, name, notes, output / "figures" / dataset)
