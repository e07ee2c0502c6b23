"""Tracking and track classification. May import `capture`, `detection` and `shared`.

The tracker owns track state and the track classifier owns its evidence; the pipeline connects them.
Points and sizes are complex numbers (x + yj) in source pixels. A "length" is the longest side of the
object's box: thresholds in lengths do not depend on the distance to the camera.
"""
