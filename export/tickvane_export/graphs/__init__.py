"""From a PyTorch module to verified ONNX graphs."""
