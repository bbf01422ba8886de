"""Bundles for bug reports, and redaction."""
