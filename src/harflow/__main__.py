"""`python -m harflow`."""

from harflow.cli import main

main()
