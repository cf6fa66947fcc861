"""One model's records over all sessions, and their slices."""
