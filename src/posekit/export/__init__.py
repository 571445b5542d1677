"""ONNX files, int8, and the check that they match their checkpoint."""
