"""Clip classifiers and temporal segmenters: scikit-learn style estimators over lists of clips."""
