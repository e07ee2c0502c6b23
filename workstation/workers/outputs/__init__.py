"""Background threads that deliver notifications to outputs. May import `services` and lower layers."""
