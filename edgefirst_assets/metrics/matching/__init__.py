"""Matching detections to ground truth on a batch of frames."""
