"""A session's frames: the inventory of them, and their pixels."""
