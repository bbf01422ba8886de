"""Turns what the probe's own sampler saw into samples, waits and CPU time."""
