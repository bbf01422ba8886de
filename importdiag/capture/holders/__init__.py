"""Finds out, from outside, who has what a blocked thread is waiting for."""
