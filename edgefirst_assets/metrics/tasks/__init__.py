"""The tasks, one file each. Nothing outside this package knows one by its name."""
