"""The one way to question results, for the commands, the report and Python."""
