"""The process layer: app factory, web server, TLS, brokers and credentials. May import every other layer."""
