"""Detection of frozen, covered, blinded, turned and overloaded cameras. May import `capture` and `shared`."""
