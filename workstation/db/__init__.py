"""Database layer: engines, ORM models, pagination and migrations. Imports no higher workstation layer."""
