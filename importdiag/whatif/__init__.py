"""Runs experiments on a target, and shows what each saved."""
