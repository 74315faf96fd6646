"""The mind: features, agents, their ONNX files and the gate. Takes plain arrays."""
