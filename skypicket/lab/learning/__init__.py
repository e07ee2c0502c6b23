"""Learning from a site's false alarms, and the replay that compares two models. It needs no PyTorch."""
