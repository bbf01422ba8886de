"""Undoes what log collectors do to the lines of any log."""
