"""Measurements of speed and of statistical behaviour. `make bench` runs those of speed."""
