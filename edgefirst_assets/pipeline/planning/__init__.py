"""Which steps there are, and which are stale. Nothing here imports an array library."""
