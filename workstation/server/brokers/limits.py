"""The size and rate limits of one node, which apply on both brokers."""

MAX_PACKET_BYTES = 2_000_000
MAX_PACKETS_PER_SECOND = 500
BYTES_PER_PACKET_EQUIVALENT = 20_000  # Limits a node to 10 MB per second.
BURST_SECONDS = 2.0


def compute_packet_cost(size_bytes: int) -> float:
    """Return the seconds of a node's rate limit that a packet of `size_bytes` uses."""
    return (1 + size_bytes / BYTES_PER_PACKET_EQUIVALENT) / MAX_PACKETS_PER_SECOND
