"""Whose code each moment ran beneath: the second ledger, by line of own code."""
