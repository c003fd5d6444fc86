"""`kernel` beside aeon's MiniRocket and MultiRocket, on the same `half` splits, in one run.

All run on one thread, and all times are processor time with features. The peers get `kernel`'s
own normalised poses, and are compiled before the clock starts.
"""

import argparse
import os
import time
from functools import partial

os.environ |= {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "NUMBA")}
os.environ |= {"HARFLOW_WORKERS": "1", "HARFLOW_CACHE_GB": "0"}

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier, MultiRocketClassifier
from measure import format_ratio, print_row

import harflow
from harflow.datasets.registry import BUILT_IN
from harflow.model_selection.splits import make_folds
from harflow.preprocessing.poses import FRAMES, normalize_poses

PEERS = {"MiniRocket": MiniRocketClassifier, "MultiRocket": MultiRocketClassifier}


def to_series(clip):
    """(channels, time): the joints around the root, and the root's path."""
    joints = normalize_poses(clip.skeleton).mean_aligned
    joints[:, 1:] -= joints[:, :1]
    return joints.reshape(FRAMES, -1).T


def count_peer_errors(peer, dataset):
    x, y = np.array([to_series(clip) for clip in dataset]), np.array(dataset.labels)
    errors = 0
    for fold in make_folds("half", dataset.subjects, BUILT_IN[dataset.name]):
        test = np.isin(dataset.subjects, fold.test)
        errors += (peer(random_state=0).fit(x[~test], y[~test]).predict(x[test]) != y[test]).sum()
    return errors


def count_kernel_errors(dataset):
    metrics = harflow.evaluate(harflow.make_model("kernel"), dataset, "half").metrics
    return metrics["predictions"] - metrics["correct"]


def time_errors(errors, name):
    """On data read anew, so that nothing is remembered of it."""
    data = harflow.load_dataset(name)
    start = time.process_time()
    error_count = errors(data)
    return time.process_time() - start, error_count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=["utkinect", "florence3d", "msr-action3d"])
    parser.add_argument("--peers", nargs="+", default=[*PEERS], choices=[*PEERS])
    parser.add_argument("--turns", type=int, default=1, help="the fastest counts")
    arguments = parser.parse_args()
    noise = np.random.default_rng(0).normal(size=(8, 6, FRAMES))
    for peer in arguments.peers:
        PEERS[peer]().fit(noise, np.arange(8) % 2).predict(noise)
    functions = [
        count_kernel_errors,
        *(partial(count_peer_errors, PEERS[peer]) for peer in arguments.peers),
    ]
    ratio = f"Faster than {arguments.peers[0]} by"
    print_row("Errors, time", "Clips", "`kernel`", *arguments.peers, ratio, "Target", header=True)
    for name in arguments.data:
        try:
            clips = len(harflow.load_dataset(name))
        except harflow.HarflowError as error:
            print(error)
            continue
        turns = [
            [time_errors(function, name) for function in functions] for _ in range(arguments.turns)
        ]
        best = [min(timings) for timings in zip(*turns, strict=True)]
        cells = (f"{errors}, {seconds:.1f} s" for seconds, errors in best)
        print_row(BUILT_IN[name].title, clips, *cells, *format_ratio(best[1][0] / best[0][0], 1))
