"""Alembic environment. Runs on the connection that `Database.run_migrations` has opened."""

from alembic import context

from workstation.db.metadata import metadata

context.configure(
    connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True
)
with context.begin_transaction():
    context.run_migrations()
