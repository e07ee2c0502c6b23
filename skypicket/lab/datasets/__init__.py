"""Annotated images and clips, and the training samples generated from them. Imports no PyTorch."""
