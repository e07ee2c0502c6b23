"""Delete expired data, and limit disk usage. May import evidence, site and lower layers."""
