"""The one judge of whether an import can wait without changing what the program does."""
