"""Visual evidence: the rolling recording, clips, snapshots and privacy masks.

It may import `capture`, `detection` and `shared`, but not `uplink` or `daemon`.
"""
