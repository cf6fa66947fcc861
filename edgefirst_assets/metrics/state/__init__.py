"""Match records of many sessions, as the arrays that metrics are computed from."""
