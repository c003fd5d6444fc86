"""Annotation files, with one module per format. The entry point is `reader.read_annotations`."""
