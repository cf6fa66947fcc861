"""Discover sessions, and detect whether their content has changed."""
