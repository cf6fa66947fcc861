"""The gate: turns the rules and the measurements into a verdict."""
