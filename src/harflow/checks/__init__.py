"""Validation and description of data sets and single files."""
