"""The command line, offline detection, the all-in-one launcher and the lab. It may import every package."""
