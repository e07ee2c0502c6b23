"""ONVIF: discovery of cameras on the node's networks, and the client for their services."""
