"""Accuracy metrics and scenario tests, measured through the edge node's pipeline."""
