"""The JobTracker's decisions, as a state machine with no I/O. `machine.py` is the way in."""
