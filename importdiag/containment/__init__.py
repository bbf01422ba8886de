"""Runs code that the user never ran, such as an edited copy or an old commit, so that it can
change nothing of theirs."""
