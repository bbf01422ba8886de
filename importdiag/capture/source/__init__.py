"""Facts that are read from the source files of the target."""
