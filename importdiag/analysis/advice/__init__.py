"""Where the fix for a finding is, whose it is, and what is true to say of it."""
