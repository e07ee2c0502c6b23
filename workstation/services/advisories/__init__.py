"""Advisories: persistent objects that a node cannot identify. They are not alarms."""
