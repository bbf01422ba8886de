"""Connects capture to analysis for `check` and the pytest plugin."""
