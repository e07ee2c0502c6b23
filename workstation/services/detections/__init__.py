"""Storage and search of events, tracks and detections. Of the other services, it imports only `alarms`."""
