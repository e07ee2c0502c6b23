"""Delivery of events to the workstation: event batching, the persistent outbox and its publisher.

It may import `capture`, `detection`, `recording` and `shared`, but not `daemon`.
"""
