"""Decoding of users' files, and wording of messages."""
