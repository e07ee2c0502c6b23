"""Pages, their WebSocket, templates and static files. May import `http` and lower layers, not `api`."""
