"""Launches the target and reads what the collectors recorded."""
