"""Schemas of camera poses, location estimates and the site plan. May import `db` and lower layers."""
