"""The node daemon: one supervised process per camera, and one shared uplink.

It may import every other `edge_node` package, and `shared`.
"""
