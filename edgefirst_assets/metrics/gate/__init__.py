"""From the rules and the evidence to a verdict."""
