"""Seeded rendering of backgrounds and flying objects, with exact ground truth."""
