"""Gives every moment of a thread one side and one cause."""
