"""Models: what a file declares, how it is run, and how its outputs become predictions."""
