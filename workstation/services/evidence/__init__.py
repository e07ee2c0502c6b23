"""Snapshots, clips and their exports. Imports the `alarms`, `changes` and `formatting` services."""
