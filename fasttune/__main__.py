"""`python -m fasttune` is the command line."""

from fasttune.cli import run

run()
