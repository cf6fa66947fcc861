"""Metrics and intervals, as functions of the metric state."""
