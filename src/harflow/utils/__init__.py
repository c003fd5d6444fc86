"""Caching, hashing, parallelism, the filesystem and devices."""
