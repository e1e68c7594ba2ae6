"""Turns a job into the package that its tasks run from."""
