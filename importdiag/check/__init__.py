"""Budgets, their rules and the lock file: `check` and the pytest plugin."""
