"""Pydantic models of the API, the feed and the outputs. Imports `db` and lower layers, never services."""
