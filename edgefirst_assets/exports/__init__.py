"""Our outputs in the formats of EdgeFirst's own tools."""
