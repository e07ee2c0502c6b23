"""Code used by both the node and the workstation: the MQTT protocol and client, geometry and utilities.

It imports no other package of the project.
"""
