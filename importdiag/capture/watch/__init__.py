"""Observes a running target from outside."""
