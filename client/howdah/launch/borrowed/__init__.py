"""A cluster on borrowed machines: the embedded JobTracker, and workers that launchers start."""
