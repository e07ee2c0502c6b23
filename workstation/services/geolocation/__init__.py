"""Locate drones from camera poses and detections. May import detections, audit and lower layers."""
