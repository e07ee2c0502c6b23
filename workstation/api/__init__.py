"""REST routers of /api/v1, one per subject. Imports `http` and lower layers, never `ui` or `server`."""
