"""Metrics and intervals, as functions of the evidence."""
