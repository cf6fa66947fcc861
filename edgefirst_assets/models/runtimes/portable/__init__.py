"""What runs both here and on a board: it needs only Python 3.8, NumPy and an inference library."""
