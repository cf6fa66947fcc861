"""Decoders that turn output tensors into predictions, with one module for each family of heads."""
