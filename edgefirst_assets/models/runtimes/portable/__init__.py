"""Code that runs both locally and on a board. It needs only Python 3.8, NumPy and an inference library."""
