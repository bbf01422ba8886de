"""Compares what a changed run printed and wrote with what plain runs did."""
