"""`kernel` on many clips, and its scalable solver beside the exact one.

    python benchmarks/kernel_scale.py [large] [solvers]

The clips are synthetic variations of Northwestern-UCLA's two training cameras: cropped, tilted,
stretched and shaken. Those of eight people train, and the other two's real clips are tested.
"""

import resource
import sys

import numpy as np
from measure import format_ratio, print_row, time_call
from scipy.spatial.transform import Rotation

import harflow
from harflow.features.clip_quality import measure_qualities
from harflow.models import classifier

TESTED = ("s09", "s10")
LIMIT_SECONDS, LIMIT_GB, LIMIT_POINTS = 600, 6, 0.5


def augment_clip(clip, index, random):
    positions = clip.skeleton.positions
    start, end = (random.random(2) * 0.2 * len(positions)).astype(int)
    change = Rotation.from_rotvec(random.normal(0, 0.1, 3)).as_matrix()
    positions = positions[start : len(positions) - end] @ (change * random.uniform(0.9, 1.1, 3))
    positions += random.normal(0, 0.03, positions.shape[1:])
    positions += random.normal(0, 0.01, positions.shape)
    skeleton = harflow.Skeleton(positions, clip.skeleton.layout)
    return harflow.Clip(str(index), clip.label, clip.id.split("_")[1], skeleton)


def make_clips(count):
    real = [clip for clip in harflow.load_dataset("nw-ucla") if clip.subject != "camera3"]
    test = [clip for clip in real if clip.id.split("_")[1] in TESTED]
    rest, random = [clip for clip in real if clip not in test], np.random.default_rng(0)
    return [augment_clip(rest[index % len(rest)], index, random) for index in range(count)], test


def time_large_training(count=50_000):
    train, test = make_clips(count)
    seconds, model = time_call(harflow.make_model("kernel").fit, train)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e6)
    print_row(f"Training on {count} clips", "Limit", "Now", "Ratio", "Target", header=True)
    print_row("Time, s", LIMIT_SECONDS, f"{seconds:.0f}", *format_ratio(LIMIT_SECONDS / seconds, 1))
    print_row(
        "Peak memory, GB", LIMIT_GB, f"{gigabytes:.1f}", *format_ratio(LIMIT_GB / gigabytes, 1)
    )
    print_row(f"Right, of {len(test)}", "", f"{model.score(test) * len(test):.0f}", "", "")


def compare_solvers(count=8000, variations=2000):
    """Tested on variations too, so that half a point is more than one clip."""
    (train, real), random = make_clips(count), np.random.default_rng(1)
    test = [augment_clip(real[index % len(real)], index, random) for index in range(variations)]
    model = harflow.make_model("kernel")
    classifier.fit_preprocessor(model, train)
    features, tested = (
        classifier.extract_features(model, train),
        classifier.extract_features(model, test),
    )
    labels, subjects = np.array([(clip.label, clip.subject) for clip in train]).T
    qualities = measure_qualities(train, model.kinds)
    accuracies = []
    for support_count in (count, model.kept_clips):
        classifier.fit_features(
            model.set_params(kept_clips=support_count), features, labels, subjects, qualities
        )
        predicted = model.classes_[classifier.predict_features(model, tested).argmax(axis=1)]
        accuracies.append(100 * np.mean(predicted == [clip.label for clip in test]))
    exact, scalable = accuracies
    print_row(f"Trained on {count} clips", "Exact", "Scalable", "Ratio", "Target", header=True)
    ratio = format_ratio(scalable / exact, round(1 - LIMIT_POINTS / exact, 4))
    print_row(f"Right, % of {variations}", f"{exact:.2f}", f"{scalable:.2f}", *ratio)


if __name__ == "__main__":
    for name, case in (("large", time_large_training), ("solvers", compare_solvers)):
        if name in sys.argv[1:] or not sys.argv[1:]:
            case()
