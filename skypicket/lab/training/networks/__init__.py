"""The PyTorch networks, one per module, and their shared layers.

The names and order of submodule attributes are stored in checkpoints and weight files, so they are fixed.
"""
