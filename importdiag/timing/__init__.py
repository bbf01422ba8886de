"""Times a target with no collector in it, in interleaved runs, and judges the times."""
