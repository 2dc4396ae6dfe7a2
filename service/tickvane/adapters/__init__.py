"""Everything that touches the outside: Kafka, ONNX Runtime, files, metrics and HTTP."""
