"""The edge node: turns camera streams into events. May import `shared`, and no other project package."""

import os

# Disable ONNX Runtime's telemetry. The variable must be set before the library is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
