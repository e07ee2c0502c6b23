"""Alarm correlation, user actions, search and timeline. Imports the `audit` and `changes` services."""
