"""Does without what is installed but optional: guarded packages, and plugins."""
