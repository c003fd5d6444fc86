"""Small results, data and a model, with known expected outputs."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

import harflow
from harflow.core import Clip, Interval, Tracks
from harflow.datasets import synthetic
from harflow.evaluation.result import Result
from harflow.metrics.segmentation import build_event_table, score_events

SPECIAL_LABELS = [
    "<b>",
    "$x$",
    "$\\bad{$",
    "=1+1",
    "a/b",
    "NA",
    "</table><script>alert(1)</script>",
    "走る",
]
LABELS = [*SPECIAL_LABELS, *(f"a class with a rather long name, number {i}" for i in range(22))]
CAD120 = {"dataset": "cad120", "models": "clique, backbone", "reason": "its links are dead"}


def make_result(rows, dataset="mine/", model="kernel", protocol="loso"):
    rows = pd.DataFrame(rows)
    defaults = {"clip": rows.index.astype(str), "subject": "ana", "fold": "1", "confidence": 0.5}
    rows = rows.assign(**{name: value for name, value in defaults.items() if name not in rows})
    return Result.from_predictions(dataset, model, protocol, [], rows, pd.DataFrame())


def make_scored_result(correct_counts, clip_count, **names):
    """Make a result with `clip_count` clips per subject and `correct_counts` by subject."""
    rows = [
        {"subject": subject, "fold": subject, "label": "a", "predicted": "a" if clip < n else "b"}
        for subject, n in correct_counts.items()
        for clip in range(clip_count)
    ]
    return make_result(rows, **names)


def make_timeline_result(recordings, dataset="long/", folds=("1",)):
    """Make a result from the (true, predicted) events of `recordings` of 100 s each."""
    tracks = Tracks.from_numpy(np.ones((100, 2, 2)), fps=1)
    clips = [
        Clip(f"<i>{number}.csv", subject=str(number), tracks=tracks, intervals=true)
        for number, (true, _) in enumerate(recordings)
    ]
    predictions = [predicted for _, predicted in recordings]
    table = pd.concat(
        [build_event_table(clips, predictions, fold) for fold in folds], ignore_index=True
    )
    return Result(dataset, "timeline", "loso", score_events(table), table, pd.DataFrame())


def make_edge_case_result():
    subjects = ["<i>"] * 30 + ["01"] * 30
    rows = {"label": LABELS * 2, "predicted": LABELS + LABELS[1:] + LABELS[:1], "fold": subjects}
    names = [
        f"a_folder_with_a_long_name/and_a_long_file_name_{n}_{LABELS[n % 8]}" for n in range(60)
    ]
    return make_result(rows | {"clip": names, "subject": subjects}, "<u>/")


def make_edge_case_timeline():
    first = (
        [Interval(10, 20, "<i>"), Interval(30, 40, "<i>"), Interval(50, 90, "_$x$")],
        [Interval(10, 20, "<i>"), Interval(50, 60, "_$x$"), Interval(70, 80, "_$x$")],
    )
    second = [Interval(0, 10, "<i>")], [Interval(0, 16, "<i>"), Interval(20, 25, LABELS[-1])]
    return make_timeline_result([first, second])


MOVES = {
    "right arm": [{"arm_out": 1.4}, {"arm_forward": 1.4}, {"forearm_out": 1.8}],
    "right leg": [{"leg_out": 0.8}, {"leg_out": -0.5}, {}],
}


def make_limb_clips(informative_limb, subjects=3, takes=2, axes=3):
    """Make clips in which only one limb encodes the class; the other limb is a distractor."""
    random = np.random.default_rng(0)
    (other_limb,) = set(MOVES) - {informative_limb}
    clips = []
    for subject in range(subjects):
        person = replace(synthetic.sample_person(random), noise=0.01)
        for label, take in product(range(3), range(takes)):
            move = MOVES[informative_limb][label] | MOVES[other_limb][(label + take + subject) % 3]
            amplitudes = np.sin(np.linspace(0, np.pi, 16))
            poses = [
                {angle: amplitude * size for angle, size in move.items()}
                for amplitude in amplitudes
            ]
            joints = random.normal(synthetic.to_camera_space(person, poses, random), person.noise)
            tracks = Tracks.from_numpy(joints[..., :axes], synthetic.JOINTS)
            clips.append(Clip(f"{subject}/{label}/{take}", f"c{label}", subject, tracks=tracks))
    return clips


class Nearest(harflow.Model):
    """A user's model, nearest centroid on the right wrist. It records the subjects of its calls."""

    calls = []  # noqa: RUF012

    def describe(self, clip):
        positions = clip.tracks.positions[:, 0]
        offsets = positions[:, synthetic.JOINTS.index("right_wrist")] - positions[:, 1]
        return {"offset": offsets.mean(axis=0), "subject": np.array(int(clip.subject))}

    def learn(self, features, targets, subjects):
        means = [features["offset"][targets == k].mean(axis=0) for k in range(len(self.classes_))]
        return {"means": np.array(means), "trained": features["subject"]}

    def variants(self, features):
        self.calls.append((set(self.state_["trained"].tolist()), set(features["subject"].tolist())))
        distances = np.linalg.norm(features["offset"][:, None] - self.state_["means"], axis=2)
        return {"only": np.exp(-30 * distances) / np.exp(-30 * distances).sum(axis=1)[:, None]}
