"""Finds objects that separate from a drone and fall. No I/O."""
