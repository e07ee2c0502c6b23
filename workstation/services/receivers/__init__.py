"""ADS-B and Remote ID receivers: their configuration, their feeds and their health."""
