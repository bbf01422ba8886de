"""What a start asks of its file systems."""
