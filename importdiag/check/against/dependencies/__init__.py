"""Gives each side of `--against` the dependencies that it declares."""
