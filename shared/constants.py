"""The allowed values of settings that the command line, the node and the workstation share.

Only the standard library may be imported here, because `skypicket --help` loads this module.
"""

from typing import Literal

Sensitivity = Literal["low", "normal", "high"]
Accelerator = Literal["auto", "cpu", "cuda", "tensorrt"]
RtspTransport = Literal["tcp", "udp"]
MAX_IMAGE_PIXELS = 70_000_000  # of a still image; the largest common camera sensors have 64 million
MIN_SWARM_SIZE = 3  # Minimum simultaneous drones in a swarm, on both the node and the workstation.
DEFAULT_RECORDING_MEGABYTES = 10_000  # The quota of a node's rolling recording, for all its cameras.
DEFAULT_RECORDING_HOURS = 72.0
