"""Hadoop's properties, and typed views of them."""
