"""Files that hold many frames."""
