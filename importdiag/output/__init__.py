"""Turns reports into text and files."""
