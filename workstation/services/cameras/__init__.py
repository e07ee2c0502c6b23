"""Camera state, health, settings and drills. Of the other services, it imports only `audit`."""
