"""The interface for querying results, shared by the commands, the report and the Python API."""
