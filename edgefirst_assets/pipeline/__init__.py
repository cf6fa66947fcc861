"""Each step as plain code, its key, and what is stale. Planning imports no array library."""
