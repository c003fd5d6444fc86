"""Video files and image directories."""
