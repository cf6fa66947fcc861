"""Which result accounts for which truth, on a batch of frames."""
