"""Find the time in annotated recordings that a timeline model would treat as unobserved."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from harflow.core import Clip, HarflowError, Interval
from harflow.models.segmenter import Segmentation
from harflow.preprocessing import observation
from harflow.preprocessing.intervals import get_span, get_true_events
from harflow.preprocessing.normalization import SkeletonNormalizer
from harflow.preprocessing.resampling import select_step_rate
from harflow.preprocessing.tracking_faults import fit_fault_limits


def iter_actor_problems(clips: list[Clip], normalizer: SkeletonNormalizer) -> Iterator[str]:
    """Yield a problem for each of `clips` with events of an individual that no model follows."""
    for clip in clips:
        try:
            observation.rename_actors(clip, normalizer)
        except HarflowError as error:
            yield f"{clip.location}: {error}"


def iter_unobserved_warnings(
    timelines: Mapping[Clip, list[Interval]], normalizer: SkeletonNormalizer
) -> Iterator[str]:
    """Yield a warning for each recording whose keypoints are missing, frozen or noise for a time.

    Parameters
    ----------
    timelines
        The true events of each recording, all of which have keypoints.
    normalizer
        The conventions of these recordings.
    """
    if not any(timelines.values()):
        return
    rate, observations = select_step_rate(list(timelines), list(timelines.values())), {}
    for clip in timelines:
        with suppress(HarflowError):  # Unusable keypoints are reported as problems elsewhere.
            renamed = observation.rename_actors(clip, normalizer)
            observations[clip] = observation.resample_followed(renamed, normalizer, rate)
    steps = [item.steps for item in observations.values() if item.steps]
    events = [get_true_events(item.clip) for item in observations.values() if item.steps]
    limits = fit_fault_limits(steps, events, normalizer) if steps else {}
    for clip, item in observations.items():
        unobserved = observation.mask_faults(item, normalizer, rate, limits).unobserved
        if warning := Segmentation([], get_span(clip), unobserved).format_warning():
            yield f"{clip.location}: {warning}"
