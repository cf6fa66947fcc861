"""The data model: table columns, class names, skeletons, thresholds and size limits."""
