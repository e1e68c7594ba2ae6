"""`Csv`, and its reader and writer."""
