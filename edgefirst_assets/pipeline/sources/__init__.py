"""The sources of predictions: model files, boards and imported results."""
