"""The inventory of a session's frames, and the loading of their pixels."""
