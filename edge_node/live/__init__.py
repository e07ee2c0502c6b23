"""Live video: the camera's own packets where a browser can play them, and otherwise masked H.264.

It may import `capture`, `detection`, `recording` and `shared`, but not `uplink` or `daemon`.
"""
