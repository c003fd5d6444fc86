"""A new stage: one module, and its rule in `spread.smk`."""

from harflow.features.stages import stage


@stage("skeleton")
def spread(tracks, *, power):
    return {"spread": tracks.positions.std(axis=0).ravel() ** power}
