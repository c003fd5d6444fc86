"""Classification and temporal segmentation metrics."""
