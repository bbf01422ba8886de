"""Facts about this machine, and the files on it."""
