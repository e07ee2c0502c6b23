"""FastAPI plumbing shared by `api` and `ui`. May import `workers` and the layers below it."""
