"""One channel per output kind. May import the other modules of `services.outputs` and lower layers."""
