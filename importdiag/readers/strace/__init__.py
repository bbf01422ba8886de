"""Reads the strace logs that people make themselves."""
