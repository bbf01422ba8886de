"""Which thread or child a wait was for, and what that one did meanwhile."""
