"""A check's result on the terminal, as JUnit XML, as annotations and as Markdown."""
