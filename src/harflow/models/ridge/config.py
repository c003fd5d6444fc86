"""Tuned constants of the kernel ridge classifiers and their novelty detection."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RidgeConfig:
    """Constants that were chosen by trial. Changing one changes the predictions."""

    selection_clips: int = 1000
    """Maximum number of clips for hyperparameter selection and novelty detection."""
    ridges: tuple[float, float] = (0.01, 0.1)
    """Candidate regularization strengths, at a sharpness of 1."""
    tempo_weights: tuple[float, float] = (0.3, 1.0)
    """Candidate weights of the tempo kernel, tried in order."""
    tempo_loss_ratio: float = 0.85
    """A tempo weight must reduce the loss to this fraction: subjects differ in tempo, so a small
    gain on a few seldom generalizes."""
    block_uniformity: float = 1.0
    """Penalty on differences between the weights of feature blocks."""
    shrinkage: float = 1.0
    """Shrinkage of the readout's linear discriminant."""
    lda_weight: float = 0.5
    """Weight of that discriminant against the raw scores."""
    folds: int = 4
    """Hold-out folds of the Nyström solver."""
    jitter: float = 1e-3
    """Added to the diagonal of the support kernel, which duplicate clips would make singular."""

    tempo_width: float = 0.5
    """Bandwidth of the tempo kernel, in log duration and log speed."""

    skeleton_sharpness: float = 0.5
    """Sharpness of the `kernel` model. Skeleton features need a flatter kernel than video."""
    rare_fraction: float = 0.05
    """A leg visibility that a smaller fraction of the training clips has counts as not learned."""

    fusion_uniformity: float = 5.0
    """Penalty on differences between the weights of fused decisions."""

    min_pair_fraction: float = 0.5
    """Fraction of the training clips that must show two people for pair features to be used."""

    class_logit_weight: float = 0.25
    """Weight in the familiarity of the top logit relative to its class's mean; that relative to the
    overall mean has weight 1."""
    variance_weight: float = 0.4
    """Weight of the log predictive variance relative to the class's mean."""
    similarity_weight: float = 1.8
    """Familiarity credited for each unit of similarity below the class's mean, which allows for
    atypical subjects."""
    max_threshold: float = -0.445
    """A familiarity above this is never rejected. A typical training clip has 0."""
    rejection_rate: float = 0.03
    """Fraction of held-out training clips that may be rejected, with many groups."""
    doubling_groups: int = 7
    """With this many groups the rate is doubled, since one atypical subject would otherwise
    determine the threshold."""
    max_rate_factor: int = 3
    """Upper limit of that factor."""

    sketch_frames: int = 16
    """Frames to which `SeriesNovelty` reduces a series."""
    sketch_channels: int = 24
    """Channels to which it reduces a series."""
    sketch_clips: int = 600
    """Maximum number of its training clips."""
    sketch_rejection_rate: float = 0.015
    """Its `rejection_rate`, which is lower because its features are coarser."""


CONFIG = RidgeConfig()
