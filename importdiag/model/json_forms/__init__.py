"""The saved forms of reports and recordings."""
