"""A read-only local web app for browsing the objects and frames behind a verdict."""
