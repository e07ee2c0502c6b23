"""Masking of private zones in frames that leave the node."""

from collections.abc import Sequence
from dataclasses import replace

from edge_node.capture.frame import Frame
from shared.commands import Zone
from shared.image_masks import fill_private_zones
from shared.privacy import list_private_zones

BLACK_LUMA, NEUTRAL_CHROMA = 16, 128


def apply_privacy_masks(frame: Frame, zones: Sequence[Zone]) -> Frame:
    """Return `frame` with its private zones black. The input is unchanged, since detection still uses it."""
    if not list_private_zones(zones):
        return frame
    return replace(
        frame,
        luma=fill_private_zones(frame.luma, zones, BLACK_LUMA),
        u_plane=fill_private_zones(frame.u_plane, zones, NEUTRAL_CHROMA),
        v_plane=fill_private_zones(frame.v_plane, zones, NEUTRAL_CHROMA),
    )
