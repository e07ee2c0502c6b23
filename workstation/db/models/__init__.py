"""ORM models, one module per subject. Imports only `db` and `shared`."""
