"""Drills: a simulated drone, composited into a copy of a camera's frames, that a pipeline must confirm."""
