"""What learns: the recipes, their networks, and their export to ONNX. All of it needs PyTorch."""
