"""The signed export of an incident, and its verification."""
