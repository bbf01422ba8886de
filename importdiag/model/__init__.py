"""Plain typed data: what is recorded of a run, and the report that is made of it."""
