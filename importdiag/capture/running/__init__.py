"""Watches a process that is already running, from outside alone."""
