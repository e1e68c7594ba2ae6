"""Runs one attempt: a plan, a map or a reduce. `run.py` is the way in."""
