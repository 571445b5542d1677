"""The runtimes that run a network: ONNX Runtime, OpenVINO and PyTorch."""
