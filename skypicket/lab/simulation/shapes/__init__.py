"""Random 3D models of flying objects, each about one unit across."""
