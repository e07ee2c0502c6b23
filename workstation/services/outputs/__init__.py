"""Output management, the delivery queue and channels. May import geolocation and lower services."""
