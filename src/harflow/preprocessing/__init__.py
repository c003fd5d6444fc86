"""Imputation, tracklet linking, actor selection and normalization, shared by all estimators."""
