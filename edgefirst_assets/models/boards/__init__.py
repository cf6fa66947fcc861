"""Run a model on a remote board, through its `runner` command."""
