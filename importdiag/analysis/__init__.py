"""Pure functions from recordings to reports."""
