"""Compares tracks with the aircraft and drones that receivers report."""
