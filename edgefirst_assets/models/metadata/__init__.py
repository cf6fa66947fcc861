"""One file for each exporter that embeds settings in a model."""
