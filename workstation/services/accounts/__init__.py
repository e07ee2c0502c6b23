"""Users, login sessions and API keys. Of the other services, it imports only `audit`."""
