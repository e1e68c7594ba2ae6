"""Attempts' processes: forking, watching and ending them."""
