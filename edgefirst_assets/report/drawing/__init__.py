"""Frames with their truths and results drawn on them."""
