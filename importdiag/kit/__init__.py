"""Makes kits: folders that start a program sooner, from one pack of its modules."""
