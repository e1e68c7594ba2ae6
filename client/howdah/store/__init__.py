"""Reaches a cluster's block store, and knows the names that it goes by."""
