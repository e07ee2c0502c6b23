"""The ingest pipeline: MQTT clients, fair queues and the message writer."""
