"""Cross-validation splits and data leakage detection."""
