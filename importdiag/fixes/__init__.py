"""Changes as data, and the source edits that make them."""
