"""Pan-tilt-zoom cameras: their settings, their cues and their identifications."""
