"""`skypicket detect`: runs the edge pipeline on files. It imports neither the daemon nor the workstation."""
