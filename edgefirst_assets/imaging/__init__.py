"""Decoding, geometry, tensors and masks."""
