"""The version of everything that turns a session's files into its annotation table."""

# Raise this when the same files would give another table, or other findings.
READER_VERSION = 6
