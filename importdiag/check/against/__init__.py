"""`--against`: the copies of a commit and of the working tree, and how each is run."""
