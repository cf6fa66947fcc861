"""Which sessions there are, and whether their content has changed."""
