"""ONNX, int8 and RKNN bundles."""
