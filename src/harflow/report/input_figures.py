"""Figures of a clique network's input: the segments of one clip, and its augmentations."""

from pathlib import Path

import numpy as np
import torch

from harflow.features.video.augmentation import disable_mirroring
from harflow.models.clique import warp
from harflow.report.style import apply_style, create_figure, save_figure

_EPOCH_COUNT = 3
"""The number of epochs whose augmentation is drawn."""


@apply_style
def draw_inputs(
    segments: np.ndarray,
    transforms: np.ndarray,
    cliques: int,
    name: str,
    notes: list[str],
    directory: Path,
) -> None:
    """Write the figures `segmentation` and `augmentation` of one clip, as PNG and PDF.

    Parameters
    ----------
    segments : ndarray of shape (frames, channels, height, width)
        The frames of all segments in order, with values from 0 to 255.
    transforms : ndarray of shape (epochs, len(augmentation.COLUMNS))
        The clip's augmentation in each epoch. Mirroring is not drawn.
    cliques : int
        The number of segments.
    name : str
        The clip's name in the titles.
    notes : list of str
        Drawn under each title.
    directory : Path
        The output directory.
    """
    channels, height, width = segments.shape[1:]

    def save_grid(frames: np.ndarray, row_names: list[str], title: str, stem: str) -> None:
        rows, columns = frames.shape[:2]
        padded = np.pad(frames, ((0, 0), (0, 0), (0, 0), (1, 1), (1, 1)), constant_values=255)
        mosaic = padded.transpose(0, 3, 1, 4, 2).reshape(rows * (height + 2), -1, channels)
        figure = create_figure(7.5, 0.2 + 6.6 * rows * height / (columns * width), title, notes)
        axes = figure.subplots()
        axes.imshow(mosaic.round().astype(np.uint8), cmap="gray", vmin=0, vmax=255)
        axes.set_yticks((np.arange(rows) + 0.5) * (height + 2), row_names)
        axes.tick_params(length=0, labelbottom=False)
        axes.spines[:].set_visible(False)
        save_figure(figure, directory, stem)

    grid = segments.reshape(cliques, -1, channels, height, width)
    row_names = [f"clique {index + 1}" for index in range(cliques)]
    save_grid(grid, row_names, f"Linear segments of {name}", "segmentation")

    table = torch.tensor(disable_mirroring(transforms[:_EPOCH_COUNT]))
    original = torch.tensor(segments[::cliques][None]).float()
    size = segments.shape[-2:]
    copies = original.repeat(len(table), 1, 1, 1, 1)
    warped = warp.warp_clips(
        copies, warp.build_affine_maps(table, *size), warp.build_pixel_grid(*size)
    )
    grid = torch.cat([original, warped]).numpy()
    row_names = ["original", *(f"epoch {index + 1}" for index in range(len(table)))]
    save_grid(grid, row_names, f"Augmentations of {name}", "augmentation")
