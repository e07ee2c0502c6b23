"""The embedded MQTT broker, the Mosquitto integration, and the credentials that both use."""
