"""The Snakemake workflow: its rules, the job planner, the artifact store and the steps."""

import os

# Every job's launcher imports this module, and `pathlib` is slow to import.
RULES = os.path.join(__path__[0], "rules", "main.smk")  # noqa: PTH118
"""The file that a study's Snakefile includes."""
