"""Per-session scoring, exact pooling, slices, intervals and the gate."""
