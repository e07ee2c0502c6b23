"""Parses node messages and stores them in the caller's transaction. Contains no threads or MQTT code."""
