"""Chooses the imports inside dependencies that a kit puts off."""
