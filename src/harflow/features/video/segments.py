"""The inputs of the clique networks, as small integer arrays."""

import numpy as np

from harflow.core import Arrays
from harflow.features.blocks import split_by_parity
from harflow.features.stages import stage
from harflow.features.video import views
from harflow.features.video.flow import center_on_motion, compute_optical_flow
from harflow.io.video.images import resize_frame
from harflow.utils.numerics import sample_uniform_indices


@stage(views.whole_frames, rule="segment", keep="store")
def frame_segments(view: Arrays, *, cliques: int, frames: int) -> Arrays:
    """Sample `segments`, uint8 (cliques × frames, channels, height, width), from `view`."""
    indices = views.sample_linear_segments(len(view["whole"]), cliques, frames).ravel()
    return {"segments": np.ascontiguousarray(view["whole"][indices].transpose(0, 3, 1, 2))}


@stage(views.person_frames, rule="segment", keep="store")
def motion_segments(
    person: Arrays, *, cliques: int, frames: int, width: int, height: int
) -> Arrays:
    """Compute motion images that are centred on the motion.

    Parameters
    ----------
    person
        The result of `views.person_frames`.
    cliques, frames
        The segment count and the frames per segment. Twice as many frames are stored, so that
        training can jitter them in time.
    width, height
        The output size in pixels.

    Returns
    -------
    Arrays
        `segments`, int8 (2 × cliques × frames, 3, height, width), whose channels are the optical
        flow and the difference from the median image; and the block `sketch`, a coarse summary
        from which the model decides whether to augment by mirroring.
    """
    greys = person["grey"]
    difference = np.abs(greys[1:] - np.median(greys, axis=0).astype(np.float32))
    difference = np.sqrt(difference / max(float(np.percentile(difference[:, ::3, ::3], 99)), 16))
    fields = np.concatenate([compute_optical_flow(greys), difference[..., None]], axis=3)
    fields = center_on_motion(fields, max_scale=1)
    indices = sample_uniform_indices(len(fields), views.count_stored_frames(cliques, frames))
    small = np.stack([resize_frame(field, width, height) for field in fields])[indices]
    segments = np.round(small * 64).clip(-127, 127).astype(np.int8).transpose(0, 3, 1, 2)
    halves = np.split(np.abs(small), 2)
    sketch = np.stack([resize_frame(half.mean(axis=0), 7, 7) for half in halves])
    mirrored = sketch[:, :, ::-1]
    return {"segments": segments} | split_by_parity("sketch", sketch.ravel(), mirrored.ravel())
