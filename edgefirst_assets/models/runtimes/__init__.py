"""Adapters for the inference libraries: ONNX Runtime and LiteRT."""
