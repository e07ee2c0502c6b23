"""Datasets, simulation, training and evaluation. It must not import the workstation or the command line."""
