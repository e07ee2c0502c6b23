"""The marks of an alarm: where its drones entered, hovered and left, and its possible drops."""
