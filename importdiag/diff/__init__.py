"""Compares two reports, and shows what changed."""
