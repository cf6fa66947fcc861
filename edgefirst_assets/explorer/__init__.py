"""A local web app that leads from a verdict to its objects and frames. It only reads."""
