"""Draw ground truth and predictions on frames."""
