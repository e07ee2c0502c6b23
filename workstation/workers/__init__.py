"""Background threads and tasks. May import `services` and the layers below it, but no web framework."""
