"""Datasets: fetching their files, and reading them into clips."""
