"""Kernel ridge classifiers of keypoints, video, or both."""
