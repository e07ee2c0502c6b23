"""Back up and restore a site's database and data directory. May import evidence, audit and lower layers."""
