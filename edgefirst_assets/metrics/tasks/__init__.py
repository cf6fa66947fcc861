"""The tasks, one file each, with their base classes and the metrics that need no labels."""
