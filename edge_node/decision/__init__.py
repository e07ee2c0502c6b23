"""The learned decision: from a track's measurements to calibrated probabilities. No images and no I/O.

The edge node and the calibration compute their features with the same functions, which take batches.
May import only `shared`.
"""
