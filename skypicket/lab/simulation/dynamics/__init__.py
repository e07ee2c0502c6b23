"""Random trajectories from physical parameters, in metres and seconds."""
