"""`JsonLines`, and its reader and writer."""
