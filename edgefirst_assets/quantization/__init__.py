"""Make an int8 model from a float one, with ONNX Runtime's quantiser or with the user's converter."""
