"""Records tracks with the edge pipeline, and fits a model's decision to them. It needs only NumPy."""
