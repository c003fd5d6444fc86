"""Cross-validation, learning curves and permutation importance."""
