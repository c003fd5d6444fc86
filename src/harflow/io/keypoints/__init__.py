"""Keypoint files, one module per format. The entry point is `reader.read_keypoints`."""
