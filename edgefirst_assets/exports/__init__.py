"""Exports for other tools: EdgeFirst datasets and validator caches, pre-labels and calibration frames."""
