"""Schemas of outputs: targets, filters, requests and responses. May import `db` and lower layers."""
