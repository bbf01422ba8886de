"""Reads the records that the collectors inside a target write."""
