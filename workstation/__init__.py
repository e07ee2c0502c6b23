"""The workstation: stores events, raises alarms, and serves the dashboard and the REST API.

Each layer imports only the layers after it: server; api and ui; http; workers; services; schemas; db; and the
modules of this directory.
"""
