"""`kernel` on MediaPipe clips with hidden legs, and on classes that differ only in tempo.

    python benchmarks/unseen_conditions.py recordings/clips.csv

The last three subjects are tested and the others train. The changes are synthetic.
"""

import sys
from dataclasses import replace

import numpy as np
from measure import print_row

import harflow
from harflow.preprocessing.kinematic_tree import strip_side
from harflow.utils.numerics import resample_series

FEET = ("ankle", "heel", "foot_index")
HIDDEN = {
    "as they are": (),
    "feet hidden": FEET,
    "legs hidden": ("knee", *FEET),
    "legs and hips hidden": ("hip", "knee", *FEET),
}


def mask_joints(clip, parts):
    hidden = np.array([strip_side(joint) in parts for joint in clip.tracks.layout.joints])
    positions = np.where(hidden[:, None], np.nan, clip.tracks.positions)
    return harflow.Clip(clip.id, clip.label, tracks=replace(clip.tracks, positions=positions))


def scale_tempo(clip, slowness):
    """At the same frame rate. Every clip is interpolated, so that only its tempo tells."""
    positions = clip.tracks.positions
    times = np.linspace(0, len(positions) - 1, round(slowness * len(positions)))
    visible = resample_series(np.isfinite(positions) * 1.0, times) > 0.999
    slowed = np.where(visible, resample_series(np.nan_to_num(positions), times), np.nan)
    tracks = harflow.Tracks.from_numpy(slowed, clip.tracks.layout)
    return harflow.Clip(clip.id, f"{clip.label} {slowness}", clip.subject, tracks=tracks)


def format_correct(model, clips):
    return f"{(model.predict(clips) == [clip.label for clip in clips]).sum()} of {len(clips)}"


def main(data):
    clips = list(harflow.load_dataset(data))
    tested = sorted({clip.subject for clip in clips})[-3:]
    sides = [[clip for clip in clips if (clip.subject in tested) == side] for side in (False, True)]
    model = harflow.make_model("kernel").fit(sides[0])
    print_row("Test clips", "Right", "`(none)`", header=True)
    for name, parts in HIDDEN.items():
        changed = [mask_joints(clip, parts) for clip in sides[1]]
        print_row(
            name,
            format_correct(model, changed),
            (harflow.predict(model, changed) == "(none)").sum(),
        )
    first = clips[0].label
    for name, labels in ((first, {first}), ("each action", {clip.label for clip in clips})):
        train, test = (
            [scale_tempo(c, slowness) for c in side if c.label in labels for slowness in (1.3, 2.6)]
            for side in sides
        )
        model = harflow.make_model("kernel").fit(train)
        rejected = (harflow.predict(model, test) == "(none)").sum()
        print_row(
            f"{name} at two tempos, as separate classes", format_correct(model, test), rejected
        )


if __name__ == "__main__":
    main(sys.argv[1])
