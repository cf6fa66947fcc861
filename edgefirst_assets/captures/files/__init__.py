"""One session's files: where they are, their settings and hashes, and how readers open them."""
