"""ROI scheduling, object detection and crop classification. May import `capture` and `shared`."""
