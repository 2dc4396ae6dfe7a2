"""Turns a checkpoint or an ONNX file into a verified bundle."""
