"""Readers for the settings that exporters embed in a model, with one module for each exporter."""
