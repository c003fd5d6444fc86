"""A step's features: its channels, and their mean and spread in windows around it."""

import numpy as np

from harflow.models.segmentation.config import CONFIG


def compute_window_radii(rate: float, event_seconds: float) -> np.ndarray:
    """Return each window's radius in steps, for `rate` steps per second and median events."""
    widest = rate * np.clip(CONFIG.window_events * event_seconds, *CONFIG.window_seconds)
    return np.geomspace(3, max(widest, 3), CONFIG.windows).astype(int) // 2


def compute_context_features(
    series: np.ndarray, steps: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    """Compute the statistics of windows around the selected steps.

    Parameters
    ----------
    series
        (steps, channels).
    steps
        Increasing step indices.
    radii
        The radius of each window, in steps.

    Returns
    -------
    features
        One row for each of `steps`.
    """
    margin = 2 * int(radii.max()) + 2
    padded = series.take(np.arange(steps[0] - margin, steps[-1] + margin), axis=0, mode="clip")
    sums = np.hstack([padded, padded**2]).cumsum(axis=0, dtype=float)
    centres = steps - steps[0] + margin
    blocks = [CONFIG.mean_weight * padded[centres]]
    for radius in radii:
        width = 2 * radius + 1
        moments = (sums[width:] - sums[:-width]) / width
        mean, square = np.hsplit(moments, 2)
        spread = np.sqrt(np.maximum(square - mean**2, 0) + 1e-4).astype(np.float32)
        mean = mean.astype(np.float32)
        starts = centres - radius - 1
        before, after = starts - radius - 1, starts + radius + 1
        level = mean[starts]
        blocks += [CONFIG.mean_weight * level, CONFIG.std_weight * spread[starts]]
        deltas = mean[before] - level, mean[after] - level, spread[after] - spread[before]
        blocks += [CONFIG.delta_weight * delta for delta in deltas]
    return np.hstack(blocks)
