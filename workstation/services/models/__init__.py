"""Detection models: their files, and their roll-out to nodes."""
