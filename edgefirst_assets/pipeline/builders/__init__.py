"""The work of each step. Builders take values, and know nothing of steps or keys."""
