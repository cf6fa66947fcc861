"""The version of everything that turns a session's files into its annotation table."""

# Increase this when the same files would give a different table or different findings.
READER_VERSION = 8
