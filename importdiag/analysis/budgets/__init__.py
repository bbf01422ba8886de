"""The rules of a budget, and what they say when it is broken."""
