"""Predictions made elsewhere, with one file for each format."""
