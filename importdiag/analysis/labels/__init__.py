"""One rule for each kind of finding. Each detects a mechanism, and never goes by a name."""
