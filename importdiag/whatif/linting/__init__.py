"""Has the project's own formatters, linters and type checker go over a patch."""
