"""Networks, losses, the training loop and ONNX export. The only package that may import PyTorch."""
