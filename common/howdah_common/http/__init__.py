"""Calling and serving daemons over HTTP."""
