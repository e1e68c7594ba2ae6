"""Helpers for testing jobs."""
