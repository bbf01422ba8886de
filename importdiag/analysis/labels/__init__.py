"""Says what some of the time is. A label goes by a mechanism, and never by a name."""
