"""Exports models to ONNX, in float or int8, and checks that the files match their checkpoints."""
