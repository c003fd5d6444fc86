"""Temporal action segmentation: the `timeline` model."""
