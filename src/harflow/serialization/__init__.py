"""Model files and the migrations of their older formats."""
