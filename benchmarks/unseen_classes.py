"""How often a model answers `(none)` for a class that it never saw, and for those that it knows.

Each class is left out in turn, on each of the ten `half` splits.

    python benchmarks/unseen_classes.py [--model NAME] [--splits N] [--other-halves] [DATA...]
"""

import argparse

import numpy as np

import harflow
from harflow.datasets.registry import BUILT_IN
from harflow.evaluation.folds import get_fold_features, run_fold
from harflow.model_selection.clip_table import build_clip_table
from harflow.model_selection.splits import Fold, make_folds


def measure_rejection(name: str, data: str, splits: int, other_halves: bool) -> str:
    model = harflow.make_model(name)
    clips = list(harflow.load_dataset(data, model.kinds))
    table, feature_cache, rates = build_clip_table(clips, model.kinds), {}, []
    benchmark = None if other_halves else BUILT_IN.get(data)
    for half in make_folds("half", table["group"].tolist(), benchmark)[:splits]:
        for label in sorted(set(table["label"])):
            # The training subjects' clips of that class are held out, and not counted.
            hidden = (table["label"] == label) & ~table["group"].isin(half.test)
            masked = table.assign(group=table["group"].mask(hidden, "hidden"))
            fold = Fold(half.name, (*half.test, "hidden"))
            rows = run_fold(
                model, get_fold_features(model, clips, masked, fold, feature_cache), masked, fold
            )
            rows = rows[rows["group"] != "hidden"]
            novel = rows["label"] == label
            rates.append([rows["rejected"][novel].mean(), rows["rejected"][~novel].mean()])
    novel, familiar = 100 * np.nanmean(rates, axis=0)
    return (
        f"{name} on {data}, {len(clips)} clips, {len(rates)} fits: (none) for "
        f"{novel:.1f} % of the unseen class and {familiar:.1f} % of the known clips"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=["florence3d", "utkinect"])
    parser.add_argument("--model", default="kernel")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--other-halves", action="store_true", help="seeded, not published ones")
    arguments = parser.parse_args()
    for data in arguments.data:
        print(
            measure_rejection(arguments.model, data, arguments.splits, arguments.other_halves),
            flush=True,
        )
