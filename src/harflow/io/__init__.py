"""Readers and writers of users' files: tables, keypoints, annotations and video."""
