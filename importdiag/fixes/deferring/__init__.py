"""Puts imports off: which ones, whether that is safe, and the edits that do it."""
