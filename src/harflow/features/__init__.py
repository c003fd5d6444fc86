"""Stages: cached feature extractors that read one clip and learn nothing."""
