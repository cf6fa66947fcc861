"""Readers for predictions that other programs made, with one module for each format."""
