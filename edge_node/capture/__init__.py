"""Frames from files, streams and devices. May import `shared`, and no other `edge_node` package."""
