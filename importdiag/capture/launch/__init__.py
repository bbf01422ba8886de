"""Starts a target: its interpreter, environment, streams and signals."""
