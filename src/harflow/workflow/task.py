"""The model and the data of a job that trains or evaluates."""

from itertools import compress
from typing import Any

import pandas as pd

from harflow.core import Arrays, HarflowError
from harflow.datasets.registry import read_local_dataset
from harflow.evaluation.folds import FeatureCache, get_fold_features
from harflow.model_selection.splits import Fold
from harflow.models.registry import make_model
from harflow.serialization.migrations import load_normalizer
from harflow.utils.arrays import select_rows
from harflow.utils.filesystem import read_record
from harflow.workflow.feature_table import read_features
from harflow.workflow.job import Inputs

MODEL_FILE = "model.safetensors"


class Task:
    """The loaded `inputs` of a job, for the settings in `spec`.

    Attributes
    ----------
    model, folds
        The untrained model, and the folds to run.
    table, clips
        The clip table, and the clips. `clips` is empty if the job reads only features.
    feature_cache
        The stored features, by the normalizer with which they were computed.
    """

    def __init__(self, inputs: Inputs, spec: dict[str, Any]) -> None:
        self.model: Any = make_model(spec["model"], **spec["settings"], **spec["files"])
        self.folds = [Fold(name, tuple(test)) for name, test in spec["folds"].items()]
        self.table = pd.read_parquet(inputs["clips"][0] / "clips.parquet")
        self.clips = [*read_local_dataset(spec["data"], self.model.kinds)] if "data" in spec else []
        if self.model.preprocessor_.pose_stage:  # Refuses videos without a person.
            self.model.check_labels(self.clips)
        features = read_features(inputs["features"])
        if classes := spec["classes"]:
            names = sorted(set(self.table["label"]))
            if len(names) != 10:
                raise HarflowError(f"class_subsets needs 10 classes, and there are {len(names)}")
            mask = self.table["label"].isin(names[classes[0] : classes[1] + 1]).to_numpy()
            self.table, features = self.table[mask], select_rows(features, mask)
            self.clips = list(compress(self.clips, mask))
        records = filter(None, (read_record(path / "schema.json") for path in inputs["features"]))
        normalizer = next(map(load_normalizer, records), None)
        self.feature_cache: FeatureCache = {normalizer: features} if features else {}

    def get_features(self) -> Arrays:
        """Return the features of all clips for the job's only fold."""
        (fold,) = self.folds
        return get_fold_features(self.model, self.clips, self.table, fold, self.feature_cache)
