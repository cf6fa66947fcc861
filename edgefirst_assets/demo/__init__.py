"""Sample sessions and a small detector, so that the pipeline can be tried without any data."""
