"""Running ONNX networks."""
